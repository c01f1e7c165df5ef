#include "hub/http.h"

#include <curl/curl.h>

#include <cctype>
#include <charconv>
#include <exception>
#include <optional>
#include <thread>
#include <utility>

#include "support/error.h"

namespace paceline {
namespace {

constexpr int kMaxRedirects = 10;
constexpr long kConnectSeconds = 10;
constexpr long kSilentSeconds = 60;
constexpr int kMaxWaits = 5;
constexpr long kMaxWaitSeconds = 600;

CURL* new_curl_handle() {
  // Safe on any thread since libcurl 7.84, and done by the first handle.
  CURL* curl = curl_easy_init();
  if (curl == nullptr) fail(ErrorKind::io, "cannot start libcurl");
  return curl;
}

HttpResponse response_of(CURL* curl) {
  HttpResponse response;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &response.status);
  const char* redirect = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) response.redirect = redirect;
  for (curl_header* header = nullptr;
       (header = curl_easy_nextheader(curl, CURLH_HEADER, -1, header)) != nullptr;) {
    std::string name = header->name;
    for (char& c : name) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
    response.headers[name] = header->value;
  }
  return response;
}

/// From Retry-After, or from the hub's own `RateLimit: "api";r=0;t=55`.
std::optional<long> seconds_to_wait(const HttpResponse& response) {
  if (response.status != 429 && response.status != 503) return std::nullopt;
  std::string text = response.header("retry-after");
  if (const time_t date = curl_getdate(text.c_str(), nullptr); date > 0 && text.ends_with("GMT"))
    return std::max(date - std::time(nullptr), time_t{0});
  const std::string limit = response.header("ratelimit");
  if (const std::size_t reset = limit.find(";t="); text.empty() && reset != std::string::npos)
    text = limit.substr(reset + 3);
  long seconds = -1;
  std::from_chars(text.data(), text.data() + text.size(), seconds);
  return seconds < 0 ? std::nullopt : std::optional(seconds);
}

/// Without its query, which may hold a signature.
std::string printable_url(const std::string& url) { return url.substr(0, url.find('?')); }

}  // namespace

struct HttpClient::Transfer {
  const Sink* sink = nullptr;  ///< None for a HEAD request.
  std::uint64_t first_wanted = 0;
  CURL* curl = nullptr;
  std::uint64_t received = 0;
  std::exception_ptr failure;  ///< An exception must not pass through libcurl.

  static std::size_t receive(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    Transfer& transfer = *static_cast<Transfer*>(self);
    long status = 0;
    curl_easy_getinfo(transfer.curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 200 && status != 206) return size;
    try {
      const std::uint64_t start = status == 206 ? transfer.first_wanted : 0;
      (*transfer.sink)(start + transfer.received, {data, size});
      transfer.received += size;
      return size;
    } catch (...) {
      transfer.failure = std::current_exception();
      return 0;
    }
  }
};

std::string HttpResponse::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string() : found->second;
}

HttpClient::HttpClient(HubSettings settings, Reporter reporter)
    : settings_(std::move(settings)),
      reporter_(std::move(reporter)),
      curl_(nullptr, curl_easy_cleanup) {}

HttpResponse HttpClient::head(const std::string& url,
                              FunctionRef<bool(const HttpResponse&)> is_answer) {
  return follow(url, Transfer{}, is_answer);
}

HttpResponse HttpClient::get(const std::string& url, std::uint64_t offset, Sink sink) {
  return follow(url, Transfer{&sink, offset}, [](const HttpResponse&) { return false; });
}

HttpResponse HttpClient::follow(std::string url, const Transfer& request,
                                FunctionRef<bool(const HttpResponse&)> is_answer) {
  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    HttpResponse response = send_patiently(url, request);
    if (response.status >= 500) {
      throw NetworkError(fmt::format("{} answered HTTP {}", printable_url(url), response.status));
    }
    if (is_answer(response) || response.redirect.empty()) return response;
    url = response.redirect;
  }
  fail(ErrorKind::io, "{} redirects more than {} times", printable_url(url), kMaxRedirects);
}

HttpResponse HttpClient::send_patiently(const std::string& url, const Transfer& request) {
  for (int waits = 0;; ++waits) {
    HttpResponse response = send(url, request);
    const std::optional<long> asked = seconds_to_wait(response);
    if (!asked && response.status != 429) return response;
    const long seconds = asked.value_or(1L << waits);
    const std::string news = fmt::format("{} answered HTTP {}: try again in {} s",
                                         printable_url(url), response.status, seconds);
    if (waits == kMaxWaits || seconds > kMaxWaitSeconds) throw BusyError(news);
    if (reporter_.log) reporter_.log(news + "; waiting");
    std::this_thread::sleep_for(std::chrono::seconds(seconds));
  }
}

HttpResponse HttpClient::send(const std::string& url, Transfer transfer) {
  if (!curl_) curl_.reset(new_curl_handle());
  CURL* curl = transfer.curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_URL, url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "paceline");
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kSilentSeconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  curl_easy_setopt(curl, CURLOPT_NOBODY, transfer.sink == nullptr ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Transfer::receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (transfer.first_wanted > 0) {
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-", transfer.first_wanted).c_str());
  }
  if (!settings_.ca_bundle.empty()) {
    curl_easy_setopt(curl, CURLOPT_CAINFO, settings_.ca_bundle.c_str());
  }
  if (!settings_.token.empty() && url.starts_with(settings_.endpoint + "/")) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings_.token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.failure) std::rethrow_exception(transfer.failure);
  if (code != CURLE_OK) {
    throw NetworkError(
        fmt::format("cannot fetch {}: {}", printable_url(url), curl_easy_strerror(code)));
  }
  return response_of(curl);
}

}  // namespace paceline
