// The client's parsers and formatters. The rest is tested end to end.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <climits>
#include <random>
#include <string>

#include "client/address.h"
#include "client/attachments.h"
#include "client/cli/depfile.h"
#include "client/cli/destination.h"
#include "client/cli/diagnostics.h"
#include "client/named_files.h"
#include "client/upstream_options.h"
#include "common/ir_format.h"
#include "common/text.h"
#include "common/tokens.h"

namespace kiln {
namespace {

using std::string_literals::operator""s;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Key;

TEST(Address, TellsTheKindsApart) {
  EXPECT_EQ(ParseAddress({})->kind, Address::kOnDemand);
  EXPECT_EQ(ParseAddress({.server = "unix:///a b/%41"})->target, "/a b/%41");
  EXPECT_EQ(ParseAddress({.server = "unix:s", .tls_ca = "ca"})->kind, Address::kUnix);
  EXPECT_EQ(ParseAddress({.server = "[::1]:1"})->kind, Address::kPlaintext);
  EXPECT_EQ(ParseAddress({.server = "tls://farm:1"})->kind, Address::kTls);
  EXPECT_EQ(ParseAddress({.server = "farm:1", .tls_ca = "ca"})->kind, Address::kTls);
  for (const char* bad : {"unix:", "farm", "farm:0", ":1", "::1:1", "http://farm:1", "a/b:1"}) {
    EXPECT_FALSE(ParseAddress({.server = bad}).ok()) << bad;
  }
  EXPECT_FALSE(ParseAddress({.server = "farm:1", .tls_cert = "no key"}).ok());
}

TEST(Address, KeepsPlaintextTokensOnLoopback) {
  for (const char* safe : {"localhost:1", "127.8.0.1:1", "[::1]:1", "tls://farm:1", "unix:s"}) {
    EXPECT_TRUE(ParseAddress({.server = safe, .token_file = "token"}).ok()) << safe;
  }
  for (const char* open : {"farm:1", "192.0.2.1:1", "127.0.0.1.farm:1", "localhost.farm:1"}) {
    EXPECT_FALSE(ParseAddress({.server = open, .token_file = "token"}).ok()) << open;
  }
}

TEST(NamedFiles, FindsListsAliasesAndQuotedKeys) {
  const NamedFiles files = FindNamedFiles(R"(
    #one = "alias.bc"
    #list = [#one, #list, "listed.bc"]
    #unused = "unused.bc"
    #t = #nvvm.target<link = [ // "comment.bc"
      "a\22\\//.bc", "b.bc" : i32], chip = "sm_90">
    #u = #rocdl.target<link = #list>
    // link = ["comment.bc"]
    module attributes {"omp.host_ir_filepath" = "host.bc", note = "link = [\"string.bc\"]"} {
      x.y %link = "value.bc", #nvvm.target<link = ["cut\00.bc"]>
    } loc("source.f90":1:1))");
  EXPECT_THAT(files.libraries, ElementsAre(Key("a\"\\//.bc"), Key("alias.bc"), Key("b.bc"),
                                           Key("host.bc"), Key("listed.bc")));
  EXPECT_TRUE(files.sources.contains("source.f90"));
  EXPECT_FALSE(files.sources.contains("unused.bc"));
}

TEST(NamedFiles, SourcesNeedOpenMp) {
  EXPECT_THAT(FindNamedFiles(R"(module {} loc("a.f90":1:1) // omp.target)").sources, IsEmpty());
}

TEST(NamedFiles, KeepsTheBytesOfANameThatIsNotUtf8) {
  EXPECT_EQ(FindNamedFiles(R"(link = ["\E9.bc"])").libraries.at("\uFFFD.bc").path, "\xE9.bc");
}

TEST(NamedFiles, ReadsOnlyTheTargetsOfBytecodeWithoutOpenMp) {
  const NamedFiles files = FindNamedFiles("ML\xEFR\0\"#nvvm.target<link = [\"a.bc\"]>\0b.bc\0"s);
  EXPECT_THAT(files.libraries, ElementsAre(Key("a.bc")));
  EXPECT_THAT(files.sources, IsEmpty());
}

TEST(IrFormat, TellsLlvmIrFromMlir) {
  for (const char* ir : {"; A comment", "\xEF\xBB\xBF\r\ndefine void @f() {}", "BC\xC0\xDE",
                         "%T = type {}", "!0 = distinct !{}", "module asm \"\""}) {
    EXPECT_TRUE(IsLlvmIr(ir)) << ir;
  }
  for (const char* mlir :
       {"", "// define", "module {}", "%0 = arith.constant 1", "!t = !llvm.ptr", "ML\xEFR"}) {
    EXPECT_FALSE(IsLlvmIr(mlir)) << mlir;
  }
}

TEST(Attachments, AreOnlyLlvmIr) {
  for (const char* ir : {"", "; Only a comment", "\xEF\xBB\xBF; é\r\n\r\ndefine void @f() {}",
                         "BC\xC0\xDE", "@g = global i8 0", "target triple = \"\""}) {
    EXPECT_TRUE(IsAttachable(ir)) << ir;
  }
  for (const char* other : {"-----BEGIN KEY", "; define x\n[section]", "ML\xEFR", "defined",
                            "@echo off\nset a=b", "$VAULT;1.1"}) {
    EXPECT_FALSE(IsAttachable(other)) << other;
  }
}

TEST(Tokens, AreTheFirstWordsOfLinesThatAreNotComments) {
  EXPECT_THAT(ParseTokens("\xEF\xBB\xBF# no\r\n one\tfor Ann\rtwo\n\n #no\nthree"),
              ElementsAre("one", "two", "three"));
}

TEST(UpstreamOptions, ParsesQuotesAndLists) {
  const auto options = ParseUpstreamOptions(R"( opts="-a -b=1" l={a,'b,c'} l=d section={x y})");
  ASSERT_TRUE(options.ok());
  EXPECT_THAT(options->libraries, ElementsAre("a", "b,c", "d"));
  EXPECT_EQ(options->section, "x y");
  v1::Options applied;
  ASSERT_TRUE(ApplyUpstreamOptions(*options, applied).ok());
  EXPECT_THAT(applied.assembler_flags(), ElementsAre("-a", "-b=1"));
  for (const char* bad : {"formats=bin", "format", "opts='-a", "opts=-a -b"}) {
    EXPECT_FALSE(ParseUpstreamOptions(bad).ok()) << bad;
  }
}

TEST(Depfile, EscapesAsMakeReads) {
  EXPECT_EQ(*cli::FormatDepfile({"a b"}, {"$#", "c\\ d", "$#"}),
            "a\\ b: $$\\# \\\n  c\\\\\\ d\n$$\\#:\nc\\\\\\ d:\n");
  EXPECT_FALSE(cli::FormatDepfile({"a"}, {"b\nc"}).ok());
}

TEST(Diagnostics, TheCaretCountsCharacters) {
  v1::Diagnostic diagnostic;
  diagnostic.set_file("f");
  diagnostic.set_line(1);
  diagnostic.set_column(4);
  EXPECT_EQ(cli::FormatDiagnostic(diagnostic, "f", "é x\r\n", false), "f:1:4: error: \né x\n  ^\n");
}

TEST(AnyBytes, GiveSafeNamesAndShortPrintableDiagnostics) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): a failure must repeat.
  std::mt19937 random(1);
  const std::vector<std::string> parts = {"\"",     "\\",   "/",  "\n",
                                          "\x1b",   "\xC3", "é",  "\0"s,
                                          "link=[", "#a=",  "#a", std::string(90, 'x')};
  for (int round = 0; round < 2000; ++round) {
    std::string text;
    for (size_t count = random() % 60; count > 0; --count) text += parts[random() % parts.size()];
    for (const auto& [name, file] : FindNamedFiles(text).libraries) {
      EXPECT_EQ(file.path.find('\0'), std::string::npos);
    }

    v1::Output output;
    output.set_module(ToValidUtf8(text));
    output.set_target(output.module());
    output.set_extension(output.module());
    const std::string name = cli::OutputName("stem", output, round);
    EXPECT_LE(name.size(), size_t{NAME_MAX});
    EXPECT_EQ(name.find_first_of("/\n\0"s), std::string::npos);
    EXPECT_EQ(name, ToValidUtf8(name));

    v1::Diagnostic diagnostic;
    diagnostic.set_file("f");
    diagnostic.set_line(random() % 3);
    diagnostic.set_column(random() % 400);
    const std::string shown = cli::FormatDiagnostic(diagnostic, "f", text, false);
    EXPECT_LT(shown.size(), 1000U);
    EXPECT_EQ(shown.find('\x1b'), std::string::npos);
    EXPECT_EQ(shown, ToValidUtf8(shown));
  }
}

}  // namespace
}  // namespace kiln
