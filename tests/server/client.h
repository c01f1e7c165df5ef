#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>

namespace paceline::test {

/// A raw connection to a server on this machine.
class Client {
 public:
  /// `url` ends in the port.
  explicit Client(const std::string& url) : socket_(::socket(AF_INET, SOCK_STREAM, 0)) {
    const auto port = static_cast<std::uint16_t>(std::stoi(url.substr(url.rfind(':') + 1)));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    const timeval patience{.tv_sec = 60};
    ::setsockopt(socket_, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    if (::connect(socket_, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
      throw std::runtime_error("cannot connect to " + url);
    }
  }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;
  ~Client() { ::close(socket_); }

  Client& send(std::string_view bytes) {
    if (::send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL) != std::ssize(bytes)) {
      throw std::runtime_error("cannot send");
    }
    return *this;
  }

  /// What arrives until it includes `mark`; without one, until the server closes.
  std::string read(std::string_view mark = {}) {
    std::string text;
    while (mark.empty() || text.find(mark) == std::string::npos) {
      std::array<char, 4096> buffer{};
      const ssize_t size = ::recv(socket_, buffer.data(), buffer.size(), 0);
      if (size < 0) throw std::runtime_error("a reset, or silence, after: " + text);
      if (size == 0) break;
      text.append(buffer.data(), size);
    }
    return text;
  }

 private:
  int socket_;
};

inline std::string post(std::string_view path, std::string_view body,
                        std::string_view connection = "close") {
  return fmt::format("POST {} HTTP/1.1\r\nConnection: {}\r\nContent-Length: {}\r\n\r\n{}", path,
                     connection, body.size(), body);
}

}  // namespace paceline::test
