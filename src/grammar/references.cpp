#include "grammar/references.h"

#include <algorithm>
#include <charconv>

namespace paceline::grammar {
namespace {

/// Undoes a URI's %-escapes.
std::string decode_fragment(std::string_view fragment) {
  std::string text;
  for (std::size_t i = 0; i < fragment.size(); ++i) {
    unsigned char byte = fragment[i];
    if (byte == '%' && i + 2 < fragment.size()) {
      const char* digits = fragment.data() + i + 1;
      i += std::from_chars(digits, digits + 2, byte, 16).ptr - digits;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

std::string_view text_at(const Json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) return {};
  return found->get_ref<const std::string&>();
}

/// An address and a fragment, without the # between them.
std::pair<std::string_view, std::string_view> split_at_hash(std::string_view uri) {
  const std::size_t hash = std::min(uri.find('#'), uri.size());
  return {uri.substr(0, hash), uri.substr(std::min(hash + 1, uri.size()))};
}

/// Whether one address is the other made absolute.
bool is_longer_form(std::string_view whole, std::string_view relative) {
  if (relative.starts_with("./")) relative.remove_prefix(2);
  if (relative.starts_with('/')) relative.remove_prefix(1);
  return whole.size() > relative.size() && whole.ends_with(relative) &&
         whole[whole.size() - relative.size() - 1] == '/';
}

}  // namespace

References::References(const Json& root, Effort& effort)
    : root_(root),
      effort_(effort),
      reads_plain_id_(text_at(root, "$schema").find("draft-04") != std::string_view::npos ||
                      text_at(root, "$schema").empty()) {
  collect(root, &root);
}

void References::collect(const Json& json, const Json* document) {
  if (!json.is_structured()) return;
  std::string_view id = text_at(json, "$id");
  if (id.empty() && reads_plain_id_) id = text_at(json, "id");
  const auto [address, anchor] = split_at_hash(id);
  if (!address.empty()) {
    addresses_.push_back({std::string(address), &json, &json});
    if (anchor.empty()) document = &json;
  }
  for (const std::string_view name :
       {anchor, text_at(json, "$anchor"), text_at(json, "$dynamicAnchor")}) {
    if (!name.empty()) anchors_.push_back({std::string(name), &json, document});
  }
  if (document != &root_) documents_[&json] = document;
  for (const Json& child : json) collect(child, document);
}

const Json* References::find(std::string_view reference, const Json& from) const {
  effort_.spend(addresses_.size() + anchors_.size());
  const auto [address, fragment] = split_at_hash(reference);
  if (!address.empty()) {
    const Json* document = find_document(address);
    return document != nullptr ? find_within(*document, fragment) : nullptr;
  }
  // Many authors give a part an id and go on pointing from the root.
  const auto own = documents_.find(&from);
  const Json* found = own != documents_.end() ? find_within(*own->second, fragment) : nullptr;
  return found != nullptr ? found : find_within(root_, fragment);
}

const Json* References::find_document(std::string_view address) const {
  auto found = std::ranges::find(addresses_, address, &Name::text);
  if (found == addresses_.end()) {
    found = std::ranges::find_if(addresses_, [&](const Name& name) {
      return is_longer_form(name.text, address) || is_longer_form(address, name.text);
    });
  }
  return found != addresses_.end() ? found->schema : nullptr;
}

const Json* References::find_within(const Json& document, std::string_view fragment) const {
  if (fragment.empty() || fragment.starts_with('/')) {
    try {
      return &document.at(Json::json_pointer(decode_fragment(fragment)));
    } catch (const Json::exception&) {
      return nullptr;
    }
  }
  const auto found = std::ranges::find_if(anchors_, [&](const Name& name) {
    return name.text == fragment && name.document == &document;
  });
  return found != anchors_.end() ? found->schema : nullptr;
}

}  // namespace paceline::grammar
