#include "hub/remote.h"

#include <charconv>
#include <filesystem>
#include <regex>

#include "formats/json_fields.h"
#include "support/error.h"
#include "support/files.h"

namespace paceline {
namespace {

/// Plain names with slashes between, as in the revision "refs/pr/3".
bool is_plain_path(const std::string& text) {
  for (const std::filesystem::path& part : std::filesystem::path(text)) {
    if (!is_plain_name(part.native())) return false;
  }
  return !text.empty();
}

std::string escaped_revision(const ModelName& model) {
  std::string revision;
  for (const char c : model.revision) revision += c == '/' ? "%2F" : std::string(1, c);
  return revision;
}

std::string file_url(const HubSettings& settings, const ModelName& model, const std::string& file) {
  return fmt::format("{}/{}/resolve/{}/{}", settings.endpoint, model.id(), escaped_revision(model),
                     file);
}

std::string unquoted_etag(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

[[noreturn]] void fail_refused(const HttpResponse& response, const HubSettings& settings,
                               const ModelName& model) {
  const std::string code = response.header("x-error-code");
  const char* token_advice = settings.token.empty() ? "set HF_TOKEN" : "check your HF_TOKEN";
  if (code == "RevisionNotFound") {
    fail(ErrorKind::bad_model, "{} has no revision {}", model.id(), model.revision);
  }
  if (code == "GatedRepo") {
    fail(ErrorKind::bad_model, "{} is gated: accept its terms at {}/{}, and {}", model.id(),
         settings.endpoint, model.id(), token_advice);
  }
  // To a stranger the hub answers 401 for a private model and for a misspelt one alike.
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    fail(ErrorKind::bad_model,
         "{} is not a folder, nor a model that {} will serve (HTTP {}); if it is private, {}",
         model.id(), settings.endpoint, response.status, token_advice);
  }
  fail(ErrorKind::io, "{} answered HTTP {} for {}", settings.endpoint, response.status, model.id());
}

/// Spells hf.co/owner/name, or the address of a model's page or GGUF file, as a name.
std::string without_address(const std::string& text) {
  // No longer one is a name, and the matcher's depth grows with its text.
  constexpr std::size_t kMaxBytes = 1024;
  static const std::regex kAddress(
      R"((?:https?://)?(?:www\.)?(?:hf|huggingface)\.co/([^/]+/[^/?#]+))"
      R"((?:/(?:tree|blob|resolve)/([^/?#]+)(?:/([^?#]+))?)?/?(?:[?#].*)?)");
  std::smatch parts;
  if (text.size() > kMaxBytes || !std::regex_match(text, parts, kAddress)) return text;
  return parts.str(1) + (parts[2].matched ? "@" + parts.str(2) : "") +
         (parts.str(3).ends_with(".gguf") ? ":" + parts.str(3) : "");
}

}  // namespace

std::optional<ModelName> ModelName::parse(const std::string& given) {
  const std::string whole = without_address(given);
  const std::size_t colon = whole.find(':');
  const std::string text = whole.substr(0, colon);
  const std::size_t at = text.find('@');
  const std::string id = text.substr(0, at);
  const std::size_t slash = id.find('/');
  if (slash == std::string::npos) return std::nullopt;
  ModelName model{id.substr(0, slash), id.substr(slash + 1)};
  if (at != std::string::npos) model.revision = text.substr(at + 1);
  if (colon != std::string::npos) model.quant = whole.substr(colon + 1);
  const bool valid = is_plain_name(model.owner) && is_plain_name(model.name) &&
                     is_plain_path(model.revision) &&
                     (colon == std::string::npos || is_plain_path(model.quant));
  return valid ? std::optional(model) : std::nullopt;
}

std::optional<RemoteFile> describe_remote_file(HttpClient& http, const HubSettings& settings,
                                               const ModelName& model, const std::string& file) {
  RemoteFile remote{file, file_url(settings, model, file)};
  // A large file redirects to storage that knows neither its commit nor its hash, so the redirect
  // itself describes it.
  const HttpResponse response = http.head(remote.url, [&](const HttpResponse& hop) {
    if (remote.commit.empty()) remote.commit = hop.header("x-repo-commit");
    if (remote.etag.empty()) remote.etag = hop.header("x-linked-etag");
    return !hop.header("x-linked-size").empty();
  });
  const std::string code = response.header("x-error-code");
  if (response.status == 404 && (code.empty() || code == "EntryNotFound")) return std::nullopt;
  if (response.status >= 400) fail_refused(response, settings, model);

  remote.etag = unquoted_etag(remote.etag.empty() ? response.header("etag") : remote.etag);
  std::string size = response.header("x-linked-size");
  if (size.empty()) size = response.header("content-length");
  const auto parsed = std::from_chars(size.data(), size.data() + size.size(), remote.size);
  if (parsed.ec != std::errc() || !is_hash(remote.commit, kSha1Digits) ||
      !is_plain_name(remote.etag)) {
    fail(ErrorKind::io, "{} did not answer as a model hub does, with a commit, an ETag and a size",
         remote.url);
  }
  return remote;
}

std::vector<std::string> list_remote_files(HttpClient& http, const HubSettings& settings,
                                           const ModelName& model) {
  constexpr std::size_t kMaxBytes = 16 << 20;
  const std::string url = fmt::format("{}/api/models/{}/revision/{}", settings.endpoint, model.id(),
                                      escaped_revision(model));
  std::string body;
  const HttpResponse response = http.get(url, 0, [&](std::uint64_t, std::string_view bytes) {
    body += bytes;
    if (body.size() > kMaxBytes) fail(ErrorKind::io, "{} is longer than 16 MiB", url);
  });
  if (response.status >= 400) fail_refused(response, settings, model);
  const Json json = parse_json(body, url, ErrorKind::io);
  const JsonFields fields(json, url);
  const Json* entries = fields.find("siblings");
  if (entries == nullptr || !entries->is_array()) fields.refuse("siblings", "a list of files");
  std::vector<std::string> files;
  for (const Json& entry : *entries) {
    const std::string file = JsonFields(entry, url).string("rfilename").value_or("");
    if (is_plain_path(file)) files.push_back(file);
  }
  return files;
}

bool is_hash(std::string_view text, std::size_t digits) {
  return text.size() == digits &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

}  // namespace paceline
