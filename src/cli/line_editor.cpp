#include "cli/line_editor.h"

#include <histedit.h>
#include <poll.h>
#include <unistd.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "cli/console.h"
#include "cli/terminal_guard.h"
#include "support/error.h"
#include "support/unicode.h"

namespace paceline::cli {
namespace {

constexpr int kHistoryEntries = 500;
/// The file is written after each message, and a pasted document is not worth that.
constexpr std::size_t kLongestRemembered = 16 << 10;
constexpr const char* kMarkPastes = "\x1b[?2004h";
constexpr const char* kStopMarkingPastes = "\x1b[?2004l";
constexpr std::wstring_view kPasteEnd = L"\x1b[201~";
/// No terminal sends it. It is bound to libedit's own end of a line, which also tidies the screen.
constexpr const wchar_t* kSubmitKey = L"\x1b[299~";
/// Keys that follow each other this closely were not typed.
constexpr int kPasteGapMilliseconds = 5;

/// Empty if history is not to be kept.
std::filesystem::path history_path() {
  if (const char* given = std::getenv("PACELINE_HISTORY")) return given;
  const char* state = std::getenv("XDG_STATE_HOME");
  if (state != nullptr && *state == '/') return std::filesystem::path(state) / "paceline/history";
  const char* home = std::getenv("HOME");
  return home != nullptr ? std::filesystem::path(home) / ".local/state/paceline/history" : "";
}

bool has_input_waiting() {
  pollfd input{.fd = STDIN_FILENO, .events = POLLIN};
  return ::poll(&input, 1, kPasteGapMilliseconds) > 0 && input.revents == POLLIN;
}

/// Standard error, or if that goes elsewhere, the terminal itself.
std::FILE* open_screen() {
  const char* terminal = ::isatty(STDERR_FILENO) == 1 ? nullptr : ::ttyname(STDIN_FILENO);
  std::FILE* screen = terminal != nullptr ? std::fopen(terminal, "we") : nullptr;
  return screen != nullptr ? screen : stderr;
}

}  // namespace

class LineEditor::Impl {
 public:
  Impl() {
    // libedit drops what the locale cannot spell, and a model takes UTF-8 whatever that is.
    for (const char* name : {"C.UTF-8", "UTF-8", ""}) {
      if (std::setlocale(LC_CTYPE, name) != nullptr) break;
    }
    editor_.reset(el_init("paceline", stdin, screen_, stderr));
    if (!editor_ || !history_) fail(ErrorKind::io, "cannot set up the terminal for editing");
    HistEvent event;
    history(history_.get(), &event, H_SETSIZE, kHistoryEntries);
    history(history_.get(), &event, H_SETUNIQUE, 1);
    if (!history_file_.empty()) history(history_.get(), &event, H_LOAD, history_file_.c_str());
    configure(editor_.get());
    mark_pastes(true);
  }
  Impl(const Impl&) = delete;
  Impl& operator=(const Impl&) = delete;
  ~Impl() {
    mark_pastes(false);
    editor_.reset();
    if (screen_ != stderr) static_cast<void>(std::fclose(screen_));
  }

  std::optional<std::string> read() {
    was_dropped_ = false;
    mark_pastes(true);  // A shell turns that off while the chat is suspended.
    show("\n");
    int size = 0;
    const wchar_t* line = el_wgets(editor_.get(), &size);
    const bool was_interrupted = size < 0 && errno == EINTR;
    if (line == nullptr && !was_interrupted) {
      show("\n");
      return std::nullopt;
    }
    std::string text;
    for (int i = 0; i < size && !was_dropped_; ++i) append_utf8(line[i], text);
    while (text.ends_with('\n')) text.pop_back();
    if (was_dropped_ && size <= 1) show("/bye or Ctrl-D leaves.\n");
    remember(text);
    return text;
  }

 private:
  using Action = unsigned char (*)(EditLine*, wint_t);

  void configure(EditLine* editor) {
    el_set(editor, EL_CLIENTDATA, this);
    el_set(
        editor, EL_PROMPT, +[](EditLine*) { return "> "; });
    el_set(editor, EL_EDITOR, "emacs");
    el_set(editor, EL_SIGNAL, 1);
    el_set(editor, EL_HIST, history, history_.get());
    // While editing, Ctrl-C is a key. In between, the terminal's own lines would be cut at 4 KiB.
    el_set(editor, EL_SETTY, "-d", "intr=", "-icrnl", "-inlcr", nullptr);
    el_set(editor, EL_SETTY, "-x", "-icanon", "-echo", "-icrnl", nullptr);
    const auto bind = [&](const wchar_t* name, Action action,
                          std::initializer_list<const wchar_t*> keys) {
      if (action != nullptr) el_wset(editor, EL_ADDFN, name, name, action);
      for (const wchar_t* key : keys) el_wset(editor, EL_BIND, key, name, nullptr);
    };
    bind(L"send-message", on_enter, {L"^M", L"^J"});
    bind(L"break-line", on_line_break, {L"\\e^M", L"\\e^J"});
    bind(L"take-paste", on_paste, {L"\\e[200~"});
    bind(L"drop-message", on_interrupt, {L"^C"});
    bind(L"ed-newline", nullptr, {kSubmitKey});
    bind(L"ed-insert", nullptr, {L"^I"});
    bind(L"ed-delete-prev-word", nullptr, {L"^W"});
    bind(L"ed-delete-next-char", nullptr, {L"\\e[3~"});
    bind(L"ed-move-to-beg", nullptr, {L"\\e[1~"});
    bind(L"ed-move-to-end", nullptr, {L"\\e[4~"});
    bind(L"ed-prev-word", nullptr, {L"\\e[1;5D", L"\\e[1;3D"});
    bind(L"em-next-word", nullptr, {L"\\e[1;5C", L"\\e[1;3C"});
    bind(L"em-inc-search-prev", nullptr, {L"^R"});
    el_source(editor, nullptr);
  }

  static Impl& self(EditLine* editor) {
    void* data = nullptr;
    el_get(editor, EL_CLIENTDATA, &data);
    return *static_cast<Impl*>(data);
  }

  static unsigned char on_line_break(EditLine* editor, wint_t /*key*/) {
    return el_winsertstr(editor, L"\n") == 0 ? CC_REFRESH : CC_ERROR;
  }

  // Where the terminal does not mark a paste, its lines are known by how fast they come.
  static unsigned char on_enter(EditLine* editor, wint_t key) {
    const LineInfoW* line = el_wline(editor);
    const std::wstring_view text(line->buffer, line->lastchar);
    bool goes_on = !text.empty() && !text.starts_with('/') && has_input_waiting();
    if (wchar_t next = 0; goes_on && key == '\r' && el_wgetc(editor, &next) == 1) {
      const wchar_t again[] = {next, 0};
      if (next == '\n') {
        goes_on = has_input_waiting();
      } else {
        el_wpush(editor, again);
      }
    }
    if (goes_on) return on_line_break(editor, key);
    el_wpush(editor, kSubmitKey);
    return CC_NORM;
  }

  static unsigned char on_interrupt(EditLine* editor, wint_t /*key*/) {
    self(editor).was_dropped_ = true;
    el_wpush(editor, kSubmitKey);
    return CC_NORM;
  }

  static unsigned char on_paste(EditLine* editor, wint_t /*key*/) {
    std::wstring text;
    for (wchar_t key = 0, last = 0; !text.ends_with(kPasteEnd); last = key) {
      if (el_wgetc(editor, &key) != 1) return CC_EOF;
      if (key == 0 || (key == '\n' && last == '\r')) continue;
      text += key == '\r' ? L'\n' : key;
    }
    text.resize(text.size() - kPasteEnd.size());
    return text.empty() || el_winsertstr(editor, text.c_str()) == 0 ? CC_REFRESH : CC_ERROR;
  }

  void show(const char* text) {
    static_cast<void>(std::fputs(text, screen_));
    static_cast<void>(std::fflush(screen_));
  }

  void mark_pastes(bool on) {
    if (has_escapes_) show(on ? kMarkPastes : kStopMarkingPastes);
  }

  // A history that cannot be saved is no reason to stop a chat. libedit makes the file private.
  void remember(const std::string& text) {
    if (text.empty() || text.size() > kLongestRemembered) return;
    HistEvent event;
    history(history_.get(), &event, H_ENTER, text.c_str());
    if (history_file_.empty()) return;
    std::error_code ignored;
    std::filesystem::create_directories(history_file_.parent_path(), ignored);
    history(history_.get(), &event, H_SAVE, history_file_.c_str());
  }

  std::FILE* screen_ = open_screen();
  const bool has_escapes_ = obeys_escapes(::fileno(screen_));
  const TerminalGuard guard_{::fileno(screen_), has_escapes_ ? kStopMarkingPastes : ""};
  const std::filesystem::path history_file_ = history_path();
  std::unique_ptr<History, void (*)(History*)> history_{history_init(), history_end};
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_{nullptr, el_end};
  bool was_dropped_ = false;
};

LineEditor::LineEditor() : impl_(std::make_unique<Impl>()) {}
LineEditor::~LineEditor() = default;

std::optional<std::string> LineEditor::read() { return impl_->read(); }

}  // namespace paceline::cli
