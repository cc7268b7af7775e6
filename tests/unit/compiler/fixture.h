#ifndef KILN_TESTS_UNIT_COMPILER_FIXTURE_H_
#define KILN_TESTS_UNIT_COMPILER_FIXTURE_H_

#include <gtest/gtest.h>

#include "server/compiler/runtime/session.h"

namespace kiln {

// A workspace with no device libraries, for the chip that is the test's parameter.
class ChipTest : public testing::TestWithParam<const char*>, private Host {
 protected:
  ChipTest() { job_.set_max_nesting_depth(10); }

  Environment MakeEnvironment() {
    return {job_, *this, workspace_, workspace_.TakeContext(/*bare=*/false)};
  }

  const task::DeviceLibraries libraries_;
  Workspace workspace_{libraries_};

 private:
  void Enter(Step) override {}
  bool Cancelled() override { return false; }
  bool ClaimOnlyUnit(const task::Unit&) override { return false; }
  bool CanRecall() override { return false; }
  std::optional<task::Assembled> Recall(const task::Assembly&) override { return std::nullopt; }
  v1::HookReply CallClient(v1::HookCall) override { return {}; }

  task::Job job_;
};

}  // namespace kiln

#endif  // KILN_TESTS_UNIT_COMPILER_FIXTURE_H_
