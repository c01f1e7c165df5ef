#pragma once

#include <gtest/gtest.h>

#include <string>

#include "base/function_ref.h"
#include "paceline/types.h"

namespace paceline {

/// The message of the Error that `action` must throw, which must be of this kind and one line.
inline std::string error_message(ErrorKind kind, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    std::string message = error.what();
    EXPECT_EQ(error.kind(), kind) << message;
    EXPECT_EQ(message.find('\n'), std::string::npos) << message;
    return message;
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

}  // namespace paceline
