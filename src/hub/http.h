#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/function_ref.h"
#include "hub/settings.h"
#include "paceline/engine.h"
#include "paceline/types.h"

namespace paceline {

/// The server could not be reached, broke off, or is busy. Trying again may help.
class NetworkError : public Error {
 public:
  explicit NetworkError(const std::string& message) : Error(ErrorKind::io, message) {}
};

/// The server is there, but asks for a longer wait than is worth it.
class BusyError : public Error {
 public:
  explicit BusyError(const std::string& message) : Error(ErrorKind::io, message) {}
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string> headers;  ///< By names in lower case.
  std::string redirect;                        ///< The absolute URL, or empty.

  /// Empty if absent.
  std::string header(const std::string& name) const;
};

/// Blocking requests over connections that are kept open. The token goes only to the endpoint.
class HttpClient {
 public:
  /// Takes a part of a successful body, with its offset in the whole file. It may throw.
  using Sink = FunctionRef<void(std::uint64_t offset, std::string_view bytes)>;

  /// `reporter` hears of waits.
  HttpClient(HubSettings settings, Reporter reporter);

  /// Follows redirects until `is_answer` accepts one.
  HttpResponse head(const std::string& url, FunctionRef<bool(const HttpResponse&)> is_answer);
  /// Follows redirects, and asks for the bytes from `offset` on. A server may send all of them.
  HttpResponse get(const std::string& url, std::uint64_t offset, Sink sink);

 private:
  struct Transfer;

  HttpResponse follow(std::string url, const Transfer& request,
                      FunctionRef<bool(const HttpResponse&)> is_answer);
  HttpResponse send_patiently(const std::string& url, const Transfer& request);
  HttpResponse send(const std::string& url, Transfer transfer);

  HubSettings settings_;
  Reporter reporter_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace paceline
