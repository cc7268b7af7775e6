// Tests of what the end-to-end tests cannot set up: cgroups, and reports on thousands of kernels.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>

#include "server/pool/cpus.h"
#include "server/service/admission.h"
#include "server/service/response_builder.h"

namespace kiln {
namespace {

namespace fs = std::filesystem;

class CgroupTest : public testing::Test {
 protected:
  ~CgroupTest() override { fs::remove_all(root_); }

  void Write(const std::string& path, const std::string& text) {
    fs::create_directories((root_ / path).parent_path());
    std::ofstream(root_ / path) << text;
  }

  const fs::path root_ = testing::TempDir() + "kiln-cgroup-" + std::to_string(getpid());
};

TEST_F(CgroupTest, TakesTheLowestQuotaOfVersion2AndRoundsUp) {
  Write("proc/self/cgroup", "0::/a/b\n");
  Write("sys/fs/cgroup/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu.max", "800000 100000\n");
  Write("sys/fs/cgroup/a/cpu.max", "250000 100000\n");
  EXPECT_EQ(CgroupCpuQuota(root_), 3);
}

TEST_F(CgroupTest, FindsVersion1InAContainer) {
  Write("proc/self/cgroup", "5:cpuset:/docker/x\n4:cpu,cpuacct:/docker/x\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(CgroupCpuQuota(root_), std::nullopt);
  Write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
  EXPECT_EQ(CgroupCpuQuota(root_), 1);
}

TEST(AdmissionTest, EachFloodGetsHalfOfWhatIsLeft) {
  Admission admission({.requests = 16, .bytes = 1});
  const auto flood = [&](const std::string& client) {
    int admitted = 0;
    while (admission.Enter(client) == Admission::Verdict::kAdmitted) ++admitted;
    return admitted;
  };
  const std::vector<int> admitted = {flood("a"), flood("b"), flood("c"),
                                     flood("d"), flood("e"), flood("f")};
  EXPECT_THAT(admitted, testing::ElementsAre(8, 4, 2, 1, 1, 0));
  admission.Leave("a", 0);
  EXPECT_EQ(flood("a"), 0);
  EXPECT_EQ(flood("f"), 1);
}

TEST(AdmissionTest, ARequestAboveTheByteLimitRunsAlone) {
  Admission admission({.requests = 16, .bytes = 100});
  admission.Enter("a");
  admission.Enter("b");
  EXPECT_TRUE(admission.Reserve("a", 500));
  EXPECT_FALSE(admission.Reserve("b", 1));
  admission.Leave("a", 500);
  EXPECT_TRUE(admission.Reserve("b", 1));
}

TEST(ResponseBuilderTest, SplitsDataAndKernelReportsBelow2MiB) {
  v1::Output output;
  output.set_extension("cubin");
  output.set_data(std::string(2'500'000, 'x'));
  for (int i = 0; i < 30'000; ++i) {
    output.add_kernels()->set_name(std::string(200, 'k') + std::to_string(i));
  }
  ResponseBuilder builder;
  builder.Add(output, 0, "m", v1::CACHE_MISS);
  v1::Output joined;
  bool continued = true;
  for (const v1::CompileResponse& response : builder.Take()) {
    EXPECT_LE(response.ByteSizeLong(), size_t{2} << 20);
    for (const v1::Output& piece : response.outputs()) {
      ASSERT_TRUE(std::exchange(continued, piece.continued()));
      joined.mutable_extension()->append(piece.extension());
      joined.mutable_data()->append(piece.data());
      joined.mutable_kernels()->MergeFrom(piece.kernels());
    }
  }
  EXPECT_FALSE(continued);
  EXPECT_TRUE(joined.SerializeAsString() == output.SerializeAsString());
}

}  // namespace
}  // namespace kiln
