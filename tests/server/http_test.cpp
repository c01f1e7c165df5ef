#include "server/http.h"

#include <gmock/gmock.h>

#include <csignal>
#include <future>
#include <thread>

#include "server/client.h"

namespace paceline::test {
namespace {

using namespace std::chrono_literals;
using server::Exchange;
using server::HttpLimits;
using server::HttpRequest;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::StartsWith;

/// Holds an exchange open until it is cancelled. With `floods`, it streams all the while.
struct Holder final : server::Watcher {
  Holder(std::shared_ptr<Exchange> exchange, bool floods, std::promise<void>& cancelled)
      : exchange(std::move(exchange)), floods(floods), cancelled(cancelled) {}

  void on_cancel() override {
    exchange->close_stream();
    cancelled.set_value();
  }
  void on_sent() override {
    if (floods) exchange->stream(std::string(1 << 20, 'x'));
  }

  std::shared_ptr<Exchange> exchange;
  bool floods;
  std::promise<void>& cancelled;
};

/// A running server that echoes bodies in brackets. /stream streams, and /hold and /flood hold.
struct EchoServer final : server::HttpHandler {
  explicit EchoServer(const HttpLimits& limits = {})
      : http("127.0.0.1", 0, limits), url(http.listen()), loop([this] { http.run(*this); }) {}
  ~EchoServer() override { static_cast<void>(std::raise(SIGTERM)); }

  void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) override {
    if (request.path == "/") return exchange->respond({.body = "[" + request.body + "]"});
    exchange->open_stream({}, request.path == "/wait" ? "tick" : "");
    if (request.path != "/stream") {
      return exchange->watch(
          std::make_shared<Holder>(exchange, request.path == "/flood", cancelled));
    }
    for (const char* part : {"one", "", "two"}) exchange->stream(part);
    exchange->close_stream();
  }

  void refuse(const HttpRequest& /*request*/, std::shared_ptr<Exchange> exchange, int status,
              const std::string& cause) override {
    exchange->respond({.status = status, .body = cause});
  }

  std::string reply_to(std::string_view request) const { return Client(url).send(request).read(); }
  bool sees_a_cancel() { return first_cancel.wait_for(60s) == std::future_status::ready; }

  std::promise<void> cancelled;
  std::future<void> first_cancel = cancelled.get_future();
  server::HttpServer http;
  std::string url;
  std::jthread loop;
};

TEST(Http, AnswersPipelinedRequestsInOrderHoweverTheyAreSplit) {
  const EchoServer server;
  const std::string requests =
      post("/?q", "a", "keep-alive") + "\r\n" + post("/stream", "", "keep-alive") +
      "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nb\r\n2\r\ncd\r\n0\r\n\r\n" +
      post("/", "e");
  const std::string whole = server.reply_to(requests);
  EXPECT_THAT(whole,
              ContainsRegex("\\[a\\].*3\r\none\r\n3\r\ntwo\r\n0\r\n\r\n.*\\[bcd\\].*\\[e\\]$"));
  for (std::size_t cut = 1; cut < requests.size(); ++cut) {
    Client client(server.url);
    client.send(requests.substr(0, cut));
    server.reply_to(post("/", ""));  // By now the first part has been read.
    ASSERT_EQ(client.send(requests.substr(cut)).read(), whole) << "cut at " << cut;
  }
}

TEST(Http, AStreamThatWaitsKeepsSendingItsFiller) {
  const EchoServer server({.silence = 1ms});
  EXPECT_THAT(Client(server.url).send(post("/wait", "")).read("tick\r\n4\r\ntick"),
              HasSubstr("\r\n\r\n4\r\ntick\r\n4\r\ntick"));
}

TEST(Http, SlowWorkLeavesThreadsForQuickWork) {
  using server::Lane;
  EchoServer server;
  std::promise<void> release;
  const std::shared_future<void> released = release.get_future();
  const auto gets_a_turn = [&](Lane lane) {
    const auto done = std::make_shared<std::promise<void>>();
    const std::future<void> turn = done->get_future();
    server.http.offload(
        lane, [done] { done->set_value(); }, [] {});
    return turn.wait_for(60s) == std::future_status::ready;
  };
  for (int i = 0; i < 12; ++i) {
    for (const Lane lane : {Lane::bulky, Lane::uncertain}) {
      server.http.offload(
          lane, [released] { released.wait(); }, [] {});
    }
  }
  EXPECT_TRUE(gets_a_turn(Lane::quick));
  EXPECT_TRUE(gets_a_turn(Lane::uncertain));
  release.set_value();
}

TEST(Http, SpeaksToOldAndCautiousClients) {
  const EchoServer server;
  EXPECT_THAT(server.reply_to("GET /stream HTTP/1.0\r\n\r\n"), EndsWith("\r\n\r\nonetwo"));
  EXPECT_THAT(server.reply_to("HEAD / HTTP/1.0\r\n\r\n"), EndsWith("Content-Length: 2\r\n\r\n"));

  Client client(server.url);
  client.send("POST / HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: 1\r\n\r\n");
  EXPECT_EQ(client.read("\r\n\r\n"), "HTTP/1.1 100 Continue\r\n\r\n");
  EXPECT_THAT(client.send("a").read("]"), EndsWith("[a]"));
}

TEST(Http, RefusesWhatIsMalformedOrTooLargeWithoutWaitingForTheRest) {
  const EchoServer server({.header_bytes = 1000, .body_bytes = 100});
  const std::string chunked = "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n";
  const std::pair<std::string, std::string> cases[] = {
      {post("/", std::string(100, 'x')), "200"},
      {"POST / HTTP/1.1\r\nContent-Length: 101\r\n\r\n", "413"},
      {post("/", std::string(5 << 20, 'x')), "413"},
      {chunked + "65\r\n", "413"},
      {chunked + "1;" + std::string(2000, 'x'), "431"},
      {"GET / HTTP/1.1\r\nName: " + std::string(2000, 'x'), "431"},
      {"GET /" + std::string(2000, 'x'), "431"},
      {"POST / HTTP/1.1\r\nContent-Length: -1\r\n\r\n", "400"},
      {"POST / HTTP/1.1\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", "400"},
      {"\x16\x03\x01 the start of TLS", "400"},
  };
  for (const auto& [request, status] : cases) {
    EXPECT_THAT(server.reply_to(request), StartsWith("HTTP/1.1 " + status))
        << request.substr(0, 70);
  }
}

TEST(Http, TurnsAwayConnectionsPastTheLimit) {
  const EchoServer server({.connections = 2});
  Client first(server.url);
  const Client second(server.url);
  EXPECT_THAT(Client(server.url).read(), AllOf(HasSubstr("503"), HasSubstr("2 connections")));
  EXPECT_THAT(first.send(post("/", "a")).read(), EndsWith("[a]"));
}

TEST(Http, BoundsTheBodiesThatItHoldsAltogether) {
  EchoServer server({.total_body_bytes = 100});
  const std::string body(60, 'x');
  {
    Client holder(server.url);
    holder.send(post("/hold", body)).read("\r\n\r\n");
    EXPECT_THAT(server.reply_to(post("/", body)), StartsWith("HTTP/1.1 503"));
  }
  ASSERT_TRUE(server.sees_a_cancel());
  EXPECT_THAT(server.reply_to(post("/", body)), StartsWith("HTTP/1.1 200"));
}

TEST(Http, DropsIdleClientsButNotOneThatAwaitsItsAnswer) {
  EchoServer server({.idle = 300ms});
  Client waiting(server.url);
  waiting.send(post("/hold", "")).read("\r\n\r\n");
  Client silent(server.url);
  Client slow(server.url);
  EXPECT_THAT(slow.send("POST / HTTP/1.1\r\n").read(), StartsWith("HTTP/1.1 408"));
  EXPECT_EQ(silent.read(), "");
  EXPECT_EQ(server.first_cancel.wait_for(0s), std::future_status::timeout);
}

TEST(Http, DropsAClientThatHasStoppedReading) {
  EchoServer server({.idle = 300ms});
  Client stalled(server.url);
  stalled.send(post("/flood", ""));
  EXPECT_TRUE(server.sees_a_cancel());
}

}  // namespace
}  // namespace paceline::test
