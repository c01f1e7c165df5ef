#include "grammar/compiler.h"
#include "paceline/engine.h"
#include "text/text_codec.h"

namespace paceline {

// Whether a constraint can be enforced does not depend on the vocabulary, so bytes stand in for
// one.
void check_constraint(const Constraint& constraint) {
  const TextCodec bytes = TextCodec::of_bytes();
  grammar::Compiler(bytes.vocabulary(), bytes.vocabulary().size(), {*bytes.eos()})
      .compile(constraint);
}

}  // namespace paceline
