#include "cli/line_editor.h"

#include <histedit.h>

#include <cerrno>
#include <clocale>
#include <cstdio>
#include <cstdlib>
#include <string_view>

namespace lanefold {
namespace {

constexpr int kHistoryLines = 1000;
constexpr std::string_view kQuotes = R"(""")";

const char* current_prompt(EditLine* editor) {
  void* prompt = nullptr;
  el_get(editor, EL_CLIENTDATA, &prompt);
  return static_cast<const char*>(prompt);
}

}  // namespace

LineEditor::LineEditor() : history_(history_init()) {
  std::setlocale(LC_CTYPE, "C.UTF-8");  // in the C locale libedit would drop every letter outside ASCII
  // A packaged ncurses would look only in the folder where it was built.
  setenv("TERMINFO_DIRS", ":/etc/terminfo:/lib/terminfo:/usr/share/terminfo", 0);
  editor_ = el_init("lanefold", stdin, stderr, stderr);  // stdout holds only the replies
  HistEvent event;
  history(history_, &event, H_SETSIZE, kHistoryLines);
  history(history_, &event, H_SETUNIQUE, 1);
  el_set(editor_, EL_HIST, history, history_);
  el_set(editor_, EL_PROMPT, current_prompt);
  el_set(editor_, EL_EDITOR, "emacs");
  el_set(editor_, EL_SIGNAL, 1);
  el_set(editor_, EL_BIND, "^I", "ed-insert", nullptr);
  el_set(editor_, EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor_, EL_BIND, "\\e[3~", "ed-delete-next-char", nullptr);
}

LineEditor::~LineEditor() {
  el_end(editor_);
  history_end(history_);
}

std::optional<std::string> LineEditor::read_line(const char* prompt) {
  el_set(editor_, EL_CLIENTDATA, prompt);
  el_set(editor_, EL_PREP_TERM, 1);  // libedit would do so only after the prompt, and lose a quick Ctrl-D
  int size = 0;
  const char* typed = el_gets(editor_, &size);
  interrupted_ = typed == nullptr && size < 0 && errno == EINTR;
  if (typed == nullptr) {
    std::fputs("\n", stderr);
    return {};
  }
  std::string line(typed);
  if (line.ends_with('\n')) line.pop_back();
  HistEvent event;
  if (!line.empty()) history(history_, &event, H_ENTER, line.c_str());
  return line;
}

std::optional<std::string> LineEditor::read_message() {
  std::optional<std::string> message = read_line(">>> ");
  if (message && message->starts_with(kQuotes)) {
    message->erase(0, kQuotes.size());
    while (message && !message->ends_with(kQuotes)) {
      const std::optional<std::string> more = read_line("... ");
      if (more) {
        *message += message->empty() ? *more : "\n" + *more;
      } else {
        message.reset();
      }
    }
    if (message) message->resize(message->size() - kQuotes.size());
  }
  return interrupted_ ? "" : message;
}

}  // namespace lanefold
