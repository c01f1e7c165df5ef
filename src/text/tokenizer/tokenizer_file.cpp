#include "text/tokenizer/tokenizer_file.h"

#include <algorithm>
#include <limits>
#include <utility>
#include <vector>

#include "support/error.h"
#include "support/unicode.h"
#include "text/tokenizer/spec.h"

namespace paceline {
namespace {

class TokenizerFileReader final : public nlohmann::json_sax<Json> {
 public:
  TokenizerFile finish() {
    constexpr std::uint32_t kUnused = std::numeric_limits<std::uint32_t>::max();
    std::vector<std::uint32_t> place_of_id;
    for (std::uint32_t place = 0; place < ids_.size(); ++place) {
      const std::uint32_t id = ids_[place];
      if (id >= place_of_id.size()) place_of_id.resize(id + 1, kUnused);
      if (place_of_id[id] != kUnused) fail(ErrorKind::bad_model, "two tokens have the id {}", id);
      place_of_id[id] = place;
    }
    TokenizerFile file{std::move(settings_), {}, std::move(merges_), std::move(scores_)};
    for (const std::uint32_t place : place_of_id) {
      file.spellings.push_back(place == kUnused ? "" : spellings_[place]);
    }
    return file;
  }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add_number(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override {
    return add_number(value);
  }
  bool binary(binary_t& /*value*/) override { return false; }

  bool number_unsigned(number_unsigned_t value) override {
    if (table_ != Table::vocab || value >= kMaxVocabularySize) return add_number(value);
    ids_.push_back(static_cast<std::uint32_t>(value));
    return true;
  }

  bool string(string_t& value) override {
    if (table_ == Table::merge_pair) {
      merges_.push_back(value);
    } else if (table_ == Table::piece && ids_.size() < kMaxVocabularySize) {
      ids_.push_back(static_cast<std::uint32_t>(ids_.size()));
      spellings_.push_back(value);
    } else if (table_ == Table::merges) {
      const std::size_t space = value.find(' ');
      if (space == value.npos) refuse_entry();
      merges_.push_back(std::string_view(value).substr(0, space));
      merges_.push_back(std::string_view(value).substr(space + 1));
    } else {
      add(value);
    }
    return true;
  }

  bool key(string_t& key) override {
    if (table_ == Table::vocab) {
      spellings_.push_back(key);
    } else {
      open_.back()->get_ref<Json::object_t&>().emplace_back(key, nullptr);
    }
    return true;
  }

  bool start_object(std::size_t /*size*/) override {
    const bool is_vocab = table_ == Table::none && at_model_key("vocab");
    open(Json::object());
    if (is_vocab) table_ = Table::vocab;
    return true;
  }

  bool start_array(std::size_t /*size*/) override {
    if (table_ == Table::merges) {
      table_ = Table::merge_pair;
      pair_start_ = merges_.size();
      return true;
    }
    if (table_ == Table::pieces) {
      table_ = Table::piece;
      pair_start_ = scores_.size();
      return true;
    }
    const bool is_merges = table_ == Table::none && at_model_key("merges");
    const bool is_pieces = table_ == Table::none && at_model_key("vocab");
    open(Json::array());
    if (is_pieces) table_ = Table::pieces;
    if (is_merges) table_ = Table::merges;
    return true;
  }

  bool end_object() override { return close(); }

  bool end_array() override {
    if (table_ == Table::piece) {
      if (scores_.size() != pair_start_ + 1 || ids_.size() != scores_.size()) refuse_entry();
      table_ = Table::pieces;
      return true;
    }
    if (table_ != Table::merge_pair) return close();
    if (merges_.size() != pair_start_ + 2) refuse_entry();
    table_ = Table::merges;
    return true;
  }

  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    fail(ErrorKind::bad_model, "it is not valid JSON at byte {}; is it cut short?", position);
  }

 private:
  enum class Table { none, vocab, merges, merge_pair, pieces, piece };

  [[noreturn]] void refuse_entry() const {
    if (table_ == Table::vocab) {
      fail(ErrorKind::bad_model, "the id of the token {} must be a whole number below {}",
           quote_for_error(spellings_[spellings_.size() - 1]), kMaxVocabularySize);
    }
    if (table_ == Table::pieces || table_ == Table::piece) {
      fail(ErrorKind::bad_model, "`model.vocab` must list at most {} pairs of a token and a score",
           kMaxVocabularySize);
    }
    fail(ErrorKind::bad_model, "merge {} must be a pair of tokens",
         (table_ == Table::merge_pair ? pair_start_ : merges_.size()) / 2);
  }

  bool at_model_key(std::string_view key) const {
    const auto is_at = [](const Json* json, std::string_view name) {
      return json->is_object() && json->get_ref<const Json::object_t&>().back().first == name;
    };
    return open_.size() == 2 && is_at(open_[0], "model") && is_at(open_[1], key);
  }

  Json& place(Json value) {
    if (table_ != Table::none) refuse_entry();
    if (open_.empty()) return settings_ = std::move(value);
    Json& parent = *open_.back();
    if (parent.is_array()) return parent.emplace_back(std::move(value));
    return parent.get_ref<Json::object_t&>().back().second = std::move(value);
  }

  bool add(Json value) {
    place(std::move(value));
    return true;
  }

  template <class Number>
  bool add_number(Number value) {
    if (table_ != Table::piece) return add(value);
    scores_.push_back(static_cast<double>(value));
    return true;
  }

  void open(Json container) {
    if (open_.size() >= kMaxJsonDepth) {
      fail(ErrorKind::bad_model, "it is nested more than {} levels deep", kMaxJsonDepth);
    }
    open_.push_back(&place(std::move(container)));
  }

  bool close() {
    table_ = Table::none;
    open_.pop_back();
    return true;
  }

  Json settings_;
  std::vector<Json*> open_;
  Table table_ = Table::none;
  StringList spellings_;  ///< In the file's order, like `ids_`.
  std::vector<std::uint32_t> ids_;
  StringList merges_;
  std::vector<double> scores_;
  std::size_t pair_start_ = 0;
};

}  // namespace

TokenizerFile parse_tokenizer_file(std::string_view text) {
  constexpr std::size_t kMaxFileSize = std::size_t{1} << 30;
  if (text.size() > kMaxFileSize) fail(ErrorKind::bad_model, "it is larger than 1 GiB");
  TokenizerFileReader reader;
  Json::sax_parse(text, &reader);
  return reader.finish();
}

}  // namespace paceline
