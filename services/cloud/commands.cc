#include "services/cloud/commands.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <string>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/status_macros.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "common/hash/digest.h"
#include "common/text.h"
#include "protocol/errors.h"
#include "protocol/limits.h"
#include "services/cloud/literal.h"

namespace farshore::cloud {
namespace {

using Kind = Literal::Kind;
// The records of a request body, keyed by hex digest.
using Records = absl::flat_hash_map<std::string, std::string_view>;

template <typename... Parts>
absl::Status Malformed(const Parts&... parts) {
  return absl::InvalidArgumentError(absl::StrCat(parts...));
}

// Fills `records`, and returns the last record, which holds the commands.
absl::StatusOr<std::string_view> ReadRecords(std::string_view body,
                                             Records& records) {
  constexpr size_t kDigestBytes = 32;
  constexpr size_t kHeaderBytes = kDigestBytes + sizeof(uint64_t);
  if (body.empty()) return Malformed("the body is empty");
  std::string_view data;
  for (size_t index = 0; !body.empty(); ++index) {
    if (index > kMaxCloudCommands)
      return Malformed("the body has more than ", kMaxCloudCommands,
                       " records");
    if (body.size() < kHeaderBytes)
      return Malformed("the body is cut off in the header of record ", index);
    uint64_t size = 0;
    std::memcpy(&size, &body[kDigestBytes], sizeof size);
    data = body.substr(kHeaderBytes, size);
    if (data.size() < size) {
      return Malformed("the body is cut off: record ", index, " has ",
                       data.size(), " of its ", size, " bytes");
    }
    const std::string claimed =
        absl::BytesToHexString(body.substr(0, kDigestBytes));
    if (const std::string actual = Digest::Of(data).Hex(); actual != claimed) {
      return Malformed("record ", index, " has the wrong hash: its SHA-256 is ",
                       actual, ", not ", claimed);
    }
    records[claimed] = data;
    body.remove_prefix(kHeaderBytes + size);
  }
  return data;
}

// Reads the arguments of a call. The first error is kept in `status`.
class Arguments {
 public:
  Arguments(const Literal& call, std::initializer_list<std::string_view> known,
            absl::Status& status)
      : call_(call), status_(status) {
    for (const Literal& argument : call.items) {
      if (std::ranges::count(known, argument.keyword) == 0) {
        Fail("has no argument ", Quoted(argument.keyword), "; it takes ",
             absl::StrJoin(known, ", "));
      } else if (&Find(argument.keyword) != &argument) {
        Fail("has ", argument.keyword, " twice");
      }
      if (!status_.ok()) break;
    }
  }

  // An omitted argument is None.
  const Literal& Find(std::string_view keyword) const {
    static const Literal& none = *new Literal;
    const auto it = std::ranges::find(call_.items, keyword, &Literal::keyword);
    return it == call_.items.end() ? none : *it;
  }

  int64_t Count(std::string_view keyword) {
    return Integer(keyword, Find(keyword), 0, INT64_MAX);
  }

  bool Flag(std::string_view keyword) {
    const Literal& value = Find(keyword);
    if (value.kind != Kind::kBool && value.kind != Kind::kNone)
      Fail("needs True or False for ", keyword);
    return value.number != 0;
  }

  std::string_view Text(std::string_view keyword) {
    const Literal& value = Find(keyword);
    if (value.kind != Kind::kString) Fail("needs a string for ", keyword);
    return value.text;
  }

  std::vector<int64_t> Integers(std::string_view keyword, int64_t least,
                                int64_t most) {
    const Literal& value = Find(keyword);
    if (value.kind != Kind::kSequence && value.kind != Kind::kNone)
      Fail("needs a tuple or a list for ", keyword);
    std::vector<int64_t> numbers;
    numbers.reserve(value.items.size());
    for (const Literal& item : value.items)
      numbers.push_back(Integer(keyword, item, least, most));
    return numbers;
  }

  std::vector<int64_t> Sizes(std::string_view keyword) {
    std::vector<int64_t> sizes = Integers(keyword, 0, UINT32_MAX);
    if (sizes.size() > 3) Fail("has more than 3 dimensions in ", keyword);
    sizes.resize(3, 1);
    return sizes;
  }

  ProgramKey Program() { return {Text("name"), Text("datahash")}; }

  std::string_view Data(const Records& records) {
    const auto it = records.find(Text("datahash"));
    if (it != records.end()) return it->second;
    Fail("names the datahash ", Quoted(Text("datahash")),
         ", which no record of the body has");
    return {};
  }

  template <typename... Parts>
  void Fail(const Parts&... parts) {
    if (status_.ok()) status_ = Malformed(call_.text, " ", parts...);
  }

 private:
  int64_t Integer(std::string_view keyword, const Literal& value, int64_t least,
                  int64_t most) {
    if (value.kind != Kind::kInteger || value.number < least ||
        value.number > most) {
      Fail("needs an integer from ", least, " to ", most, " for ", keyword);
    }
    return value.number;
  }

  const Literal& call_;
  absl::Status& status_;
};

BufferAlloc ReadBufferAlloc(const Literal& call, absl::Status& status) {
  Arguments args(call, {"buffer_num", "size", "options"}, status);
  BufferAlloc alloc{args.Count("buffer_num"),
                    static_cast<uint64_t>(args.Count("size"))};
  const Literal& spec = args.Find("options");
  if (spec.kind == Kind::kNone) return alloc;
  if (spec.kind != Kind::kCall || spec.text != "BufferSpec")
    args.Fail("needs a BufferSpec for options");
  Arguments options(
      spec,
      {"image", "uncached", "cpu_access", "host", "nolru", "external_ptr"},
      status);
  if (options.Find("image").kind != Kind::kNone)
    options.Fail("has an image, which these devices lack");
  if (options.Find("external_ptr").kind != Kind::kNone) {
    options.Fail("has an external_ptr, which means nothing on another machine");
  }
  alloc.host = options.Flag("host");
  return alloc;
}

Command ReadCommand(const Literal& call, const Records& records,
                    absl::Status& status) {
  const std::string_view name = call.kind == Kind::kCall ? call.text : "";
  if (name == "BufferAlloc") return ReadBufferAlloc(call, status);
  if (name == "BufferFree")
    return BufferFree{
        Arguments(call, {"buffer_num"}, status).Count("buffer_num")};
  if (name == "CopyOut")
    return CopyOut{Arguments(call, {"buffer_num"}, status).Count("buffer_num")};
  if (name == "ProgramFree")
    return ProgramFree{Arguments(call, {"name", "datahash"}, status).Program()};
  if (name == "CopyIn") {
    Arguments args(call, {"buffer_num", "datahash"}, status);
    return CopyIn{args.Count("buffer_num"), args.Data(records)};
  }
  if (name == "ProgramAlloc") {
    Arguments args(call, {"name", "datahash"}, status);
    return ProgramAlloc{args.Program(), args.Data(records)};
  }
  if (name == "ProgramExec") {
    Arguments args(call,
                   {"name", "datahash", "bufs", "vals", "global_size",
                    "local_size", "wait"},
                   status);
    return ProgramExec{args.Program(),
                       args.Integers("bufs", 0, INT64_MAX),
                       args.Integers("vals", INT32_MIN, UINT32_MAX),
                       args.Sizes("global_size"),
                       args.Sizes("local_size"),
                       args.Flag("wait")};
  }
  status = name.empty() ? Malformed("a bare literal is no command")
                        : Malformed("unknown command ", Quoted(name));
  return {};
}

}  // namespace

absl::StatusOr<std::vector<Command>> ParseCommands(std::string_view body) {
  Records records;
  ABSL_ASSIGN_OR_RETURN(const std::string_view text,
                        ReadRecords(body, records));
  if (text.size() > kMaxCloudCommandBytes) {
    return Malformed("the commands take more than ",
                     FormatBytes(kMaxCloudCommandBytes));
  }
  std::vector<Command> commands;
  ABSL_RETURN_IF_ERROR(ParseLiteralList(text, [&](const Literal& call) {
    if (commands.size() == kMaxCloudCommands)
      return Malformed("there are more than ", kMaxCloudCommands, " commands");
    absl::Status status;
    commands.push_back(ReadCommand(call, records, status));
    return status.ok()
               ? status
               : InContext(absl::StrCat("command ", commands.size() - 1),
                           status);
  }));
  return commands;
}

}  // namespace farshore::cloud
