#include "kernels/runtime/side_streams.hpp"

#include <gtest/gtest.h>

namespace ulpfuzz {
namespace {

class StreamsOfACall : public testing::Test {
 protected:
  const int first = 0;
  const int second = 0;
  const int event = 0;
  SideStreams streams;
};

TEST_F(StreamsOfACall, WorkOnTheCallsOwnStreamIsAwaited) {
  streams.queue(nullptr, "kernel");
  EXPECT_EQ(streams.unawaited(), std::nullopt);
}

TEST_F(StreamsOfACall, AnEventCountsOnlyOnceItIsWaitedFor) {
  streams.queue(&first, "kernel");
  streams.record(&event, &first);
  EXPECT_EQ(streams.unawaited(), "kernel");
  streams.wait(nullptr, &event);
  EXPECT_EQ(streams.unawaited(), std::nullopt);
}

TEST_F(StreamsOfACall, AnEventDoesNotCoverLaterWork) {
  streams.queue(&first, "early");
  streams.record(&event, &first);
  streams.queue(&first, "late");
  streams.wait(nullptr, &event);
  EXPECT_EQ(streams.unawaited(), "late");
}

TEST_F(StreamsOfACall, AWaitInTheWrongDirectionJoinsNothing) {
  streams.queue(&first, "kernel");
  streams.record(&event, nullptr);
  streams.wait(&first, &event);
  EXPECT_EQ(streams.unawaited(), "kernel");
}

TEST_F(StreamsOfACall, WaitsPassThroughOtherStreams) {
  streams.queue(&first, "kernel");
  streams.record(&event, &first);
  streams.wait(&second, &event);
  EXPECT_EQ(streams.unawaited(), "kernel");
  streams.synchronize(&second);
  EXPECT_EQ(streams.unawaited(), std::nullopt);
}

}  // namespace
}  // namespace ulpfuzz
