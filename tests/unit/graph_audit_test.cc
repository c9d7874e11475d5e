#include "worker/tensorflow/graph_audit.h"

#include <string>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "tests/support/testing.h"

namespace farshore {

namespace {

// A saver as TensorFlow writes it: a function that is given the path.
constexpr std::string_view kSaverGraph = R"(
  saver { filename_tensor: "path:0" }
  graph {
    nodes { name: "path" op: "Placeholder" }
    nodes { name: "x" op: "Placeholder" }
    nodes { name: "save" op: "StatefulPartitionedCall" inputs: ["path", "x"]
            attrs { key: "f" value { function { name: "saver" } } } }
    nodes { name: "after" op: "NoOp" inputs: "^save" }
    library {
      functions {
        signature { name: "saver" inputs { name: "prefix" } inputs { name: "v" } }
        nodes { name: "end" op: "Const"
                attrs { key: "value" value { tensor { strings: "_temp/part" } } } }
        nodes { name: "join" op: "StringJoin" inputs: ["prefix", "end:output:0"] }
        nodes { name: "write" op: "SaveV2" inputs: ["join:output:0", "v"] }
      }
      functions { signature { name: "other" } nodes { name: "n" op: "Neg" } }
    }
  })";

TEST(GraphAudit, ASaverKeepsToItsPath) {
  const model::Names refused = {"ReadFile", "SaveV2"};
  const auto model = Parse<internal::v1::TfMetaGraph>(kSaverGraph);
  EXPECT_THAT(model::AuditGraph(model, refused).value(),
              testing::UnorderedElementsAre("path", "save", "after"));

  const auto calling = [](std::string_view name) {
    return absl::StrFormat(
        R"(op: "If" attrs { key: "a" value { list { function { name: "f"
           attrs { key: "b" value { function { name: "%s" } } } } } } })",
        name);
  };
  for (const auto& [from, to] :
       std::vector<std::pair<std::string, std::string>>{
           {R"(["path", "x"])", R"(["x", "path"])"},
           {R"(["path", "x"])", R"(["path:1", "x"])"},
           {R"(["path", "x"])", R"(["path"])"},
           {R"(["join:output:0", "v"])", R"(["end:output:0", "v"])"},
           {R"(["prefix", "end:output:0"])", R"(["end:output:0", "prefix"])"},
           {R"(["prefix", "end:output:0"])", R"(["prefix", "v"])"},
           {R"("end:output:0"])", R"("end:output:0", "v"])"},
           {R"(["prefix", "end)", R"(["join:output:0", "end)"},
           {"_temp/part", "/../part"},
           {R"(tensor { strings: "_temp/part" })", R"(placeholder: "p")"},
           {R"(op: "StringJoin")",
            R"(op: "StringJoin" attrs { key: "separator" value { s: ".." } })"},
           {R"(name: "v")", R"(name: "prefix")"},
           {R"(name: "write")", R"(name: "end")"},
           {R"(name: "prefix")", R"(name: "prefix" number_attr: "N")"},
           {R"(nodes { name: "end")",
            R"(attrs { key: "api_implements" } nodes { name: "end")"},
           {R"(op: "Neg")", R"(op: "ReadFile")"},
           {R"(op: "Neg")", R"(op: "saver")"},
           {R"(op: "Neg")", calling("ReadFile")},
           {R"(op: "Neg")", calling("SaveV2")},
           {R"(op: "NoOp")", calling("saver")},
           {R"(op: "NoOp")", R"(op: "SaveV2" inputs: "x")"},
       }) {
    const auto changed = Parse<internal::v1::TfMetaGraph>(
        absl::StrReplaceAll(kSaverGraph, {{from, to}}));
    EXPECT_TRUE(Fails(model::AuditGraph(changed, refused), kInvalidArgument,
                      "other than its own variables"))
        << to;
  }
}

}  // namespace

}  // namespace farshore
