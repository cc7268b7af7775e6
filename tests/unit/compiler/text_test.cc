#include "common/text.h"

#include <google/protobuf/stubs/common.h>
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "common/policy.h"

namespace kiln {
namespace {

TEST(ToValidUtf8, KeepsValidTextAndMarksACut) {
  EXPECT_EQ(ToValidUtf8("größe"), "größe");
  EXPECT_EQ(ToValidUtf8("gr\xF6\xDF"
                        "e"),
            "gr\uFFFD\uFFFDe");
  EXPECT_EQ(ToValidUtf8("größe", 3), "gr\uFFFD...");
}

TEST(ToValidUtf8, MakesAnyBytesFitAProtoString) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 20000; ++round) {
    std::string bytes(random() % 8, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() | (random() % 4 != 0 ? 0x80 : 0));
    ASSERT_TRUE(
        google::protobuf::internal::IsStructurallyValidUTF8(ToValidUtf8(bytes, random() % 9)));
  }
}

TEST(ParsePolicy, ReadsFilesAsPeopleSaveThem) {
  for (const char* text :
       {"# é\nhooks { stage: ISA deny_text: 'é' }",
        "\xEF\xBB\xBF# é\r\nhooks { stage: ISA deny_text: 'é' }\r\n",
        "# é\rhooks { stage: ISA deny_text: 'é' }\r",
        "\xEF\xBB\xBF {\r\n\"hooks\": [{\"stage\": \"ISA\", \"denyText\": [\"é\"]}]}"}) {
    const absl::StatusOr<v1::Policy> policy = ParsePolicy(text, "p");
    ASSERT_TRUE(policy.ok()) << policy.status();
    ASSERT_EQ(policy->hooks_size(), 1);
    EXPECT_EQ(policy->hooks(0).deny_text(0), "é");
  }
}

TEST(ParsePolicy, NamesTheLineOfAMistake) {
  const absl::Status status = ParsePolicy("\nhooks { stage: ISA deny: 'x' }", "p").status();
  EXPECT_EQ(status.message().substr(0, 4), "p:2:");
}

}  // namespace
}  // namespace kiln
