#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// HTTP/1.1, and nothing of models. One thread, the loop's, serves every socket; unless a comment
// says otherwise, everything here is called on that thread.

namespace paceline::server {

struct HttpLimits {
  std::size_t header_bytes = std::size_t{64} << 10;
  std::size_t body_bytes = std::size_t{16} << 20;
  /// Of all the requests that have not been answered yet.
  std::size_t total_body_bytes = std::size_t{1} << 30;
  std::size_t connections = 4096;
  /// For a request to begin, then for it to arrive whole, and for a client to take more of a reply.
  std::chrono::milliseconds idle = std::chrono::seconds(75);
  /// The longest that a stream stays silent.
  std::chrono::milliseconds silence = std::chrono::seconds(3);
};

struct HttpRequest {
  std::string peer;
  std::string method;
  std::string path;  ///< Without its query, and still percent-encoded.
  std::string authorization;
  std::string body;
  std::string api_key;  ///< The header x-api-key.
  std::string content_encoding;
  std::string query;  ///< Still percent-encoded.
  std::string id;     ///< The header x-request-id.
};

struct HttpResponse {
  int status = 200;
  std::string content_type = "application/json";
  std::string body;
  std::vector<std::pair<std::string, std::string>> headers;
};

/// Work that goes on after its request has been handed over.
class Watcher {
 public:
  virtual ~Watcher() = default;
  /// The client has gone, or the server is in a hurry to stop. The exchange must still be ended.
  virtual void on_cancel() = 0;
  /// All that was streamed so far has left.
  virtual void on_sent() = 0;
};

/// The way back to one request's client. `respond` or `close_stream` ends it. No call waits, and
/// once the client has gone, what is written is dropped.
class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void respond(const HttpResponse& response) = 0;
  /// Sends a response's head. Its body follows in parts, with `keep_alive` in any long wait.
  virtual void open_stream(const HttpResponse& head, std::string keep_alive = {}) = 0;
  virtual void stream(std::string_view part) = 0;
  virtual void close_stream() = 0;

  /// Keeps the watcher alive, and informed, until the exchange ends.
  virtual void watch(std::shared_ptr<Watcher> watcher) = 0;
  virtual bool is_sending() const = 0;
  virtual bool is_connected() const = 0;
};

class HttpHandler {
 public:
  virtual ~HttpHandler() = default;
  virtual void handle(HttpRequest request, std::shared_ptr<Exchange> exchange) = 0;
  /// For a request that broke the protocol or a limit, and so may be only partly known.
  virtual void refuse(const HttpRequest& request, std::shared_ptr<Exchange> exchange, int status,
                      const std::string& cause) = 0;
};

/// Each has threads of its own, so that slow work never stands in front of quick work.
enum class Lane {
  quick,
  bulky,      ///< It takes time and memory in step with its size.
  uncertain,  ///< It may take a millisecond or many seconds, as compiling a schema does.
};

/// The lane for reading a body.
inline Lane lane_for(std::string_view body) {
  return body.size() <= std::size_t{256} << 10 ? Lane::quick : Lane::bulky;
}

class HttpServer {
 public:
  /// Takes the address, or throws Error. Port 0 takes any free one.
  HttpServer(const std::string& host, int port, const HttpLimits& limits = {});
  ~HttpServer();

  /// Lets clients connect, and returns the server's URL.
  std::string listen();
  /// Is the loop. At SIGTERM or SIGINT it takes no more requests, and returns once every exchange
  /// has been ended and dropped. A second signal cancels those that are left.
  void run(HttpHandler& handler);

  /// Has the loop call `task`. May be called from any thread.
  void post(std::function<void()> task);
  /// Runs `work` on another thread, and `then` on the loop's, which also destroys both.
  void offload(Lane lane, std::function<void()> work, std::function<void()> then);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace paceline::server
