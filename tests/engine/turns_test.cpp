#include "engine/turns.h"

#include <gmock/gmock.h>

#include <atomic>
#include <string>
#include <thread>

namespace paceline {
namespace {

TEST(Turns, TimeIsSharedEquallyAndIdlingSavesUpNone) {
  std::atomic<double> now = 0;
  Turns turns([&] { return now.load(); });
  Turns::Seat slow(&turns);
  slow.take();
  now = 1000;
  slow.take();

  std::string order;  // Only who holds the turn may write it.
  std::thread other([&] {
    Turns::Seat quick(&turns);
    for (int step = 0; step < 8; ++step) {
      quick.take();
      order += 'q';
      now = now + 1;
    }
  });
  while (turns.waiting() == 0) std::this_thread::yield();
  for (int step = 0; step < 3; ++step) {
    order += 'S';
    now = now + 3.5;
    slow.take();
  }
  slow.rest();
  other.join();
  EXPECT_EQ(order, "SqqqqSqqqSq");
}

}  // namespace
}  // namespace paceline
