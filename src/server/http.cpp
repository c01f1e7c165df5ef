// The only file that includes Boost, which is slow to compile.

#include "server/http.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <csignal>
#include <optional>
#include <unordered_set>

#include "support/error.h"

namespace paceline::server {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr std::size_t kThreadsInALane = 2;
/// So many that a small schema finds one free, and the system shares the cores between them.
constexpr std::size_t kUncertainThreads = 32;
/// How long a client has to take its last bytes, once we are done with it.
constexpr std::chrono::seconds kLastWords{2};
constexpr std::chrono::milliseconds kAcceptRetry{50};

std::string describe_endpoint(const tcp::endpoint& endpoint) {
  const std::string address = endpoint.address().to_string();
  return endpoint.address().is_v6() ? fmt::format("[{}]:{}", address, endpoint.port())
                                    : fmt::format("{}:{}", address, endpoint.port());
}

/// Raises the limit on open files as far as is needed and allowed.
std::size_t affordable_connections(std::size_t wanted) {
  constexpr rlim_t kSpareFiles = 128;  // For our own, and for clients that are being turned away.
  rlimit files{};
  if (::getrlimit(RLIMIT_NOFILE, &files) != 0) return wanted;
  rlimit raised = files;
  raised.rlim_cur = std::clamp<rlim_t>(wanted + kSpareFiles, files.rlim_cur, files.rlim_max);
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) files = raised;
  return std::min<rlim_t>(wanted, files.rlim_cur - std::min(kSpareFiles, files.rlim_cur / 2));
}

/// The model's threads, which every client waits for, come before this one.
void yield_to_the_engine() {
#ifdef __linux__
  thread_local const int status =
      ::setpriority(PRIO_PROCESS, ::gettid(), ::getpriority(PRIO_PROCESS, 0) + 10);
  static_cast<void>(status);
#endif
}

class Connection;

/// What the connections have in common.
struct Hub {
  HttpLimits limits;
  HttpHandler* handler = nullptr;
  std::unordered_set<Connection*> connections;
  std::size_t body_bytes = 0;
  bool draining = false;
  std::function<void()> on_empty;
};

/// One client's socket. A read is pending even while a request is being answered, so a disconnect
/// is seen at once.
class Connection final : public Exchange, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Hub& hub, tcp::socket socket)
      : hub_(hub), socket_(std::move(socket)), timer_(socket_.get_executor()) {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    peer_ = describe_endpoint(socket_.remote_endpoint(ignored));
    hub_.connections.insert(this);
  }
  ~Connection() override {
    hub_.body_bytes -= body_bytes_;
    hub_.connections.erase(this);
    if (hub_.connections.empty() && hub_.on_empty) hub_.on_empty();
  }

  void start() {
    await_request();
    if (hub_.connections.size() > hub_.limits.connections) {
      refuse(503, fmt::format("the server has its limit of {} connections open",
                              hub_.limits.connections));
    }
  }

  void close_if_idle() {
    error_code ignored;
    if (phase_ == Phase::waiting && socket_.available(ignored) == 0) close();
  }

  void hurry() {
    patience_ = kLastWords;
    if (is_connected() && !awaits_handler()) arm_timer(patience_);
    if (const auto watcher = watcher_) watcher->on_cancel();
  }

  void respond(const HttpResponse& response) override {
    send_head(response, fmt::format("Content-Length: {}\r\n", response.body.size()));
    if (!head_only_) queued_ += response.body;
    end_exchange();
  }

  void open_stream(const HttpResponse& head, std::string keep_alive) override {
    filler_ = std::move(keep_alive);
    keep_alive_ = keep_alive_ && chunked_;
    send_head(head, chunked_ ? "Transfer-Encoding: chunked\r\n" : "");
    write();
  }

  void stream(std::string_view part) override {
    if (part.empty()) return;  // An empty chunk would end the body.
    queued_ += chunked_ ? fmt::format("{:x}\r\n{}\r\n", part.size(), part) : std::string(part);
    write();
  }

  void close_stream() override {
    if (chunked_) queued_ += "0\r\n\r\n";
    end_exchange();
  }

  void watch(std::shared_ptr<Watcher> watcher) override { watcher_ = std::move(watcher); }
  bool is_sending() const override { return is_connected() && !sending_.empty(); }
  bool is_connected() const override { return socket_.is_open(); }

 private:
  enum class Phase {
    waiting,    ///< For a request's first byte.
    receiving,  ///< The rest of it.
    answering,  ///< The handler has it.
    flushing,   ///< The handler is done, and the reply is leaving.
    lingering,  ///< Closing with input unread would reset the connection, and lose the reply.
  };

  /// The only wait that is not the client's fault, and so has no limit.
  bool awaits_handler() const { return phase_ == Phase::answering && sending_.empty(); }

  void await_request() {
    phase_ = Phase::waiting;
    head_only_ = false;
    parser_.emplace();
    parser_->header_limit(static_cast<std::uint32_t>(hub_.limits.header_bytes));
    parser_->body_limit(hub_.limits.body_bytes);
    arm_timer(patience_);
    parse();
    read();
  }

  void read() {
    if (reading_ || !is_connected() || input_.size() > hub_.limits.header_bytes) return;
    reading_ = true;
    socket_.async_read_some(asio::buffer(chunk_),
                            [self = shared_from_this()](error_code error, std::size_t size) {
                              self->on_read(error, size);
                            });
  }

  void on_read(error_code error, std::size_t size) {
    reading_ = false;
    if (!is_connected()) return;
    // A client that has only stopped sending may still take a finished reply.
    if (error == asio::error::eof && phase_ == Phase::flushing) return;
    if (error) return close();
    if (phase_ != Phase::lingering) input_.append(chunk_.data(), size);
    parse();
    read();
  }

  void parse() {
    if (phase_ == Phase::waiting) {
      input_.erase(0, input_.find_first_not_of("\r\n"));
      if (input_.empty()) return;
      phase_ = Phase::receiving;
      arm_timer(patience_);
    }
    while (phase_ == Phase::receiving && !input_.empty()) {
      const bool had_head = parser_->is_header_done();
      error_code error;
      input_.erase(0, parser_->put(asio::buffer(input_), error));
      if (error == http::error::need_more && input_.size() <= hub_.limits.header_bytes) return;
      if (error) return refuse_unparsed(error);
      if (!count_body()) return refuse(503, "the server holds too many bytes of other requests");
      if (parser_->is_done()) return hand_over();
      if (!had_head && boost::beast::iequals(parser_->get()[http::field::expect], "100-continue")) {
        queued_ += "HTTP/1.1 100 Continue\r\n\r\n";
        write();
      }
    }
  }

  /// Returns whether this body, so far, fits beside all the others.
  bool count_body() {
    const std::size_t size = parser_->get().body().size();
    const std::size_t growth = size - std::exchange(body_bytes_, size);
    hub_.body_bytes += growth;
    return growth == 0 || hub_.body_bytes <= hub_.limits.total_body_bytes;
  }

  HttpRequest take_request() {
    auto& message = parser_->get();
    const auto target = message.target();
    head_only_ = message.method() == http::verb::head;
    chunked_ = message.version() >= 11;
    const std::size_t mark = std::min(target.find('?'), target.size());
    HttpRequest request{.peer = peer_,
                        .method = std::string(message.method_string()),
                        .path = std::string(target.substr(0, mark)),
                        .authorization = std::string(message[http::field::authorization]),
                        .body = std::move(message.body()),
                        .api_key = std::string(message["x-api-key"]),
                        .content_encoding = std::string(message[http::field::content_encoding]),
                        .query = std::string(target.substr(std::min(mark + 1, target.size()))),
                        .id = std::string(message["x-request-id"])};
    phase_ = Phase::answering;
    parser_.reset();
    if (awaits_handler()) disarm_timer();
    return request;
  }

  void hand_over() {
    keep_alive_ = parser_->keep_alive();
    hub_.handler->handle(take_request(), shared_from_this());
  }

  void refuse(int status, const std::string& cause) {
    keep_alive_ = false;
    hub_.handler->refuse(take_request(), shared_from_this(), status, cause);
  }

  void refuse_unparsed(error_code error) {
    const HttpLimits& limits = hub_.limits;
    if (error == http::error::body_limit) {
      refuse(413, fmt::format("a request's body may have at most {} bytes", limits.body_bytes));
    } else if (error == http::error::header_limit || error == http::error::need_more) {
      refuse(431, fmt::format("a request's head may have at most {} bytes", limits.header_bytes));
    } else {
      refuse(400, fmt::format("the request is not plain HTTP/1.1: {}", error.message()));
    }
  }

  void send_head(const HttpResponse& response, std::string_view framing) {
    keep_alive_ = keep_alive_ && !hub_.draining;
    const auto reason = http::obsolete_reason(static_cast<http::status>(response.status));
    queued_ += fmt::format("HTTP/1.1 {} {}\r\nContent-Type: {}\r\nConnection: {}\r\n{}",
                           response.status, std::string(reason), response.content_type,
                           keep_alive_ ? "keep-alive" : "close", framing);
    for (const auto& [name, value] : response.headers) {
      queued_ += fmt::format("{}: {}\r\n", name, value);
    }
    queued_ += "\r\n";
  }

  void end_exchange() {
    phase_ = Phase::flushing;
    hub_.body_bytes -= std::exchange(body_bytes_, 0);
    watcher_.reset();
    filler_.clear();
    write();
    if (is_connected() && sending_.empty()) on_all_sent();
  }

  void write() {
    if (!is_connected()) return queued_.clear();
    if (!sending_.empty() || queued_.empty()) return;
    sending_ = std::exchange(queued_, {});
    write_rest();
  }

  void write_rest() {
    arm_timer(patience_);
    socket_.async_write_some(asio::buffer(sending_) + sent_,
                             [self = shared_from_this()](error_code error, std::size_t size) {
                               self->on_written(error, size);
                             });
  }

  void on_written(error_code error, std::size_t size) {
    if (error || !is_connected()) return close();
    sent_ += size;
    if (sent_ < sending_.size()) return write_rest();
    sent_ = 0;
    std::string().swap(sending_);
    write();
    if (sending_.empty()) on_all_sent();
  }

  void on_all_sent() {
    if (phase_ == Phase::answering) {
      filler_.empty() ? disarm_timer() : arm_timer(hub_.limits.silence);
      if (const auto watcher = watcher_) watcher->on_sent();
    } else if (phase_ == Phase::flushing) {
      keep_alive_ && !hub_.draining ? await_request() : linger();
    }
  }

  void linger() {
    phase_ = Phase::lingering;
    error_code ignored;
    socket_.shutdown(tcp::socket::shutdown_send, ignored);
    input_.clear();
    arm_timer(kLastWords);
    read();
  }

  void close() {
    if (!is_connected()) return;
    error_code ignored;
    socket_.close(ignored);
    disarm_timer();
    if (const auto watcher = watcher_) watcher->on_cancel();
  }

  void arm_timer(std::chrono::milliseconds delay) {
    timer_.expires_after(delay);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      // The timer may have been set again after this call was queued.
      if (!error && self->timer_.expiry() <= std::chrono::steady_clock::now()) self->on_timeout();
    });
  }

  void disarm_timer() { timer_.expires_at(asio::steady_timer::time_point::max()); }

  void on_timeout() {
    if (awaits_handler()) return stream(filler_);
    if (phase_ != Phase::receiving) return close();
    refuse(408, fmt::format("the request did not arrive whole within {:g} seconds",
                            std::chrono::duration<double>(patience_).count()));
  }

  Hub& hub_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  std::string peer_;
  Phase phase_ = Phase::waiting;
  std::shared_ptr<Watcher> watcher_;
  std::chrono::milliseconds patience_ = hub_.limits.idle;

  std::array<char, 16384> chunk_;
  bool reading_ = false;
  std::string input_;  ///< Read and not yet parsed.
  std::optional<http::request_parser<http::string_body>> parser_;
  std::size_t body_bytes_ = 0;  ///< This connection's share of the hub's.

  bool keep_alive_ = false;
  bool chunked_ = true;
  bool head_only_ = false;
  std::string filler_;  ///< What a stream sends when it has been silent.
  std::string queued_;
  std::string sending_;  ///< Empty unless a write is under way.
  std::size_t sent_ = 0;
};

}  // namespace

class HttpServer::Impl {
 public:
  Impl(const std::string& host, int port, const HttpLimits& limits)
      : hub_{.limits = limits}, address_(fmt::format("{} port {}", host, port)) {
    hub_.limits.connections = affordable_connections(limits.connections);
    error_code error;
    const auto found = tcp::resolver(loop_).resolve(host, std::to_string(port), error);
    check(error);
    // A name such as localhost may have both kinds of address, and every client tries IPv4.
    tcp::endpoint endpoint = *found.begin();
    for (const auto& entry : found) {
      if (!endpoint.address().is_v4() && entry.endpoint().address().is_v4()) endpoint = entry;
    }
    acceptor_.open(endpoint.protocol(), error);
    if (!error) acceptor_.set_option(tcp::acceptor::reuse_address(true), error);
    if (!error) acceptor_.bind(endpoint, error);
    check(error);
  }
  ~Impl() { hub_.on_empty = nullptr; }

  std::string listen() {
    error_code error;
    acceptor_.listen(tcp::acceptor::max_listen_connections, error);
    check(error);
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    return "http://" + describe_endpoint(acceptor_.local_endpoint());
  }

  void run(HttpHandler& handler) {
    hub_.handler = &handler;
    accept();
    await_signal();
    loop_.run();
  }

  asio::io_context& loop() { return loop_; }
  asio::thread_pool& workers(Lane lane) {
    return lane == Lane::quick ? quick_ : lane == Lane::bulky ? bulky_ : uncertain_;
  }

 private:
  void check(error_code error) const {
    if (error) fail(ErrorKind::io, "cannot listen on {}: {}", address_, error.message());
  }

  void accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (hub_.draining) return;
      if (!error) {
        std::make_shared<Connection>(hub_, std::move(socket))->start();
        return accept();
      }
      // Most likely no file descriptor is free, and to try again at once would spin.
      retry_.expires_after(kAcceptRetry);
      retry_.async_wait([this](error_code /*error*/) { accept(); });
    });
  }

  void await_signal() {
    signals_.async_wait([this](error_code error, int /*signal*/) {
      if (error) return;
      await_signal();
      if (std::exchange(hub_.draining, true)) return for_each_connection(&Connection::hurry);
      acceptor_.close(error);
      hub_.on_empty = [this] { loop_.stop(); };
      for_each_connection(&Connection::close_if_idle);
    });
  }

  void for_each_connection(void (Connection::*action)()) {
    std::vector<std::shared_ptr<Connection>> all;
    all.reserve(hub_.connections.size());
    for (Connection* connection : hub_.connections) all.push_back(connection->shared_from_this());
    for (const auto& connection : all) (*connection.*action)();
    if (all.empty()) loop_.stop();
  }

  Hub hub_;  ///< Before the loop, whose pending calls own the connections.
  asio::io_context loop_{1};
  asio::thread_pool quick_{kThreadsInALane};
  asio::thread_pool bulky_{kThreadsInALane};
  asio::thread_pool uncertain_{kUncertainThreads};
  std::string address_;
  tcp::acceptor acceptor_{loop_};
  asio::steady_timer retry_{loop_};
  asio::signal_set signals_{loop_};
};

HttpServer::HttpServer(const std::string& host, int port, const HttpLimits& limits)
    : impl_(std::make_unique<Impl>(host, port, limits)) {}

HttpServer::~HttpServer() = default;

std::string HttpServer::listen() { return impl_->listen(); }

void HttpServer::run(HttpHandler& handler) { impl_->run(handler); }

void HttpServer::post(std::function<void()> task) { asio::post(impl_->loop(), std::move(task)); }

void HttpServer::offload(Lane lane, std::function<void()> work, std::function<void()> then) {
  asio::post(impl_->workers(lane),
             [this, lane, work = std::move(work), then = std::move(then)]() mutable {
               if (lane != Lane::quick) yield_to_the_engine();
               work();
               post([work = std::exchange(work, {}), then = std::exchange(then, {})] { then(); });
             });
}

}  // namespace paceline::server
