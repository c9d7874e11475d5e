// Properties of the checker over random batches, with a model of the contract
// in ops.proto as the oracle. FARSHORE_SEED runs one seed.

#include "worker/session/check/batch_checker.h"

#include <map>
#include <random>
#include <set>

#include "absl/numeric/int128.h"
#include "absl/strings/str_cat.h"
#include "protocol/op_fields.h"
#include "tests/support/testing.h"

namespace farshore::checker_test {
namespace {

using Kind = ObjectKind;
// The model's sums cannot wrap.
using Wide = absl::uint128;

constexpr uint64_t kSeeds = 40;
constexpr uint64_t kBatchesPerSeed = 40;
// Few, so that numbers meet often.
constexpr uint32_t kMaxNumber = 4;
constexpr uint32_t kAlignment = 4;
constexpr uint64_t kMaxBufferSize = UINT64_MAX - 1;
constexpr uint64_t kMaxBindingSize = uint64_t{1} << 63;

// What a session holds, with allocations numbered in order of appearance, so
// that equal states compare equal.
std::string Describe(const std::map<uint32_t, Region>& buffers,
                     const std::set<uint32_t>& programs,
                     const std::set<uint32_t>& graphs) {
  std::string text;
  std::map<uint64_t, size_t> names;
  for (const auto& [number, region] : buffers) {
    const size_t name =
        names.emplace(region.allocation, names.size()).first->second;
    absl::StrAppend(&text, "buffer ", number, " is ", region.size, " at ",
                    region.offset, " in ", name, "; ");
  }
  for (uint32_t number : programs) {
    absl::StrAppend(&text, "program ", number, "; ");
  }
  for (uint32_t number : graphs) absl::StrAppend(&text, "graph ", number, "; ");
  return text;
}

std::map<uint32_t, Region> BuffersIn(const HandleTable& table) {
  std::map<uint32_t, Region> buffers;
  for (uint32_t number = 0; number <= kMaxNumber; ++number) {
    if (const auto object = table.Find({Kind::kBuffer, number}); object.ok()) {
      buffers[number] = std::get<Region>(**object);
    }
  }
  return buffers;
}

std::string Describe(const HandleTable& table) {
  const auto numbers = [&](Kind kind) {
    std::set<uint32_t> found;
    for (uint32_t number = 0; number <= kMaxNumber; ++number) {
      if (table.Has({kind, number})) found.insert(number);
    }
    return found;
  };
  return Describe(BuffersIn(table), numbers(Kind::kProgram),
                  numbers(Kind::kGraph));
}

// The contract, in the plainest way. It takes a change back by being copied.
struct Model {
  // Whether `op` is allowed. If not, nothing has changed.
  bool Apply(const v1::Op& op) {
    switch (op.kind_case()) {
      case v1::Op::kBufferAlloc: {
        const v1::BufferAlloc& alloc = op.buffer_alloc();
        allocations.push_back(alloc.size());
        return alloc.size() <= kMaxBufferSize && alloc.buffer() != 0 &&
               buffers
                   .emplace(alloc.buffer(),
                            Region{allocations.size() - 1, 0, alloc.size()})
                   .second;
      }
      case v1::Op::kBufferView: {
        const v1::BufferView& view = op.buffer_view();
        const auto range = Range(view.parent(), view.offset(), SizeIn(view));
        return range && view.buffer() != 0 &&
               buffers.emplace(view.buffer(), *range).second;
      }
      case v1::Op::kBufferFree:
        return buffers.erase(op.buffer_free().buffer());
      case v1::Op::kBufferFill: {
        const auto range = RangeOf(op.buffer_fill());
        const size_t width =
            std::max<size_t>(op.buffer_fill().pattern().size(), 1);
        return range && (width == 1 || width == 2 || width == 4) &&
               range->offset % width == 0 && range->size % width == 0;
      }
      case v1::Op::kBufferCopy:
        return Allows(op.buffer_copy());
      case v1::Op::kCopyIn: {
        const v1::CopyIn& in = op.copy_in();
        return Range(in.buffer(), in.offset(), in.content().data().size())
            .has_value();
      }
      case v1::Op::kCopyOut:
        return Allows(op.copy_out());
      case v1::Op::kProgramAlloc:
        return Add(programs, op.program_alloc().program());
      case v1::Op::kProgramFree:
        return programs.erase(op.program_free().program());
      case v1::Op::kProgramExec: {
        const auto range = RangeOf(op.program_exec().args(0));
        return programs.contains(op.program_exec().program()) && range &&
               range->offset % kAlignment == 0 &&
               range->size <= kMaxBindingSize;
      }
      case v1::Op::kGraphRecord:
        return Apply(op.graph_record().ops(0)) &&
               Add(graphs, op.graph_record().graph());
      case v1::Op::kGraphRun:
        return graphs.contains(op.graph_run().graph());
      case v1::Op::kGraphFree:
        return graphs.erase(op.graph_free().graph());
      default:
        return false;
    }
  }

  // Returns the first operation that is not allowed, and then changes nothing.
  std::optional<uint32_t> Apply(const v1::SubmitRequest& batch) {
    Model next = *this;
    for (int op = 0; op < batch.ops_size(); ++op) {
      if (!next.Apply(batch.ops(op))) return op;
    }
    *this = next;
    return std::nullopt;
  }

  bool Allows(const v1::BufferCopy& copy) const {
    const auto from = Range(copy.source(), copy.source_offset(), SizeIn(copy));
    if (!from) return false;
    const auto to =
        Range(copy.destination(), copy.destination_offset(), from->size);
    return to && (to->allocation != from->allocation ||
                  std::max(to->offset, from->offset) -
                          std::min(to->offset, from->offset) >=
                      from->size);
  }

  // The generator's ranges are either tiny or far past what a reply holds, so
  // their sum need not be kept.
  bool Allows(const v1::CopyOut& out) const {
    const auto range = RangeOf(out);
    return range && (out.to_blob() || range->size <= kMaxResultBytes);
  }

  std::optional<Region> Range(uint32_t buffer, uint64_t offset,
                              std::optional<uint64_t> size) const {
    if (!buffers.contains(buffer)) return std::nullopt;
    const Region& whole = buffers.at(buffer);
    if (Wide(offset) + size.value_or(0) > whole.size) return std::nullopt;
    return Region{whole.allocation, whole.offset + offset,
                  size ? *size : whole.size - offset};
  }

  template <typename Message>
  std::optional<Region> RangeOf(const Message& message) const {
    return Range(message.buffer(), message.offset(), SizeIn(message));
  }

  static bool Add(std::set<uint32_t>& numbers, uint32_t number) {
    return number != 0 && numbers.insert(number).second;
  }

  std::string ToString() const { return Describe(buffers, programs, graphs); }

  // Their sizes.
  std::vector<uint64_t> allocations;
  std::map<uint32_t, Region> buffers;
  std::set<uint32_t> programs;
  std::set<uint32_t> graphs;
};

class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {}

  uint64_t Below(uint64_t limit) { return random_() % limit; }

  // Mostly operations that `model` allows, so that about half of the batches
  // pass.
  v1::SubmitRequest Batch(Model model) {
    v1::SubmitRequest batch;
    for (const int count = Below(10); batch.ops_size() < count;) {
      const v1::Op op = Op(Below(kKinds));
      if (model.Apply(op) || Below(25) == 0) *batch.add_ops() = op;
    }
    return batch;
  }

 private:
  // The first three are those that a graph can hold.
  static constexpr int kKinds = 15;

  uint32_t Number() { return Below(kMaxNumber + 1); }

  // At or next to where sums wrap.
  uint64_t Amount() {
    constexpr uint64_t kEdges[] = {
        0, 0, 0, 8, 16, uint64_t{1} << 32, uint64_t{1} << 63, UINT64_MAX - 7};
    const uint64_t edge = kEdges[Below(std::size(kEdges))];
    return Below(2) ? edge : edge + Below(9) - 4;
  }

  template <typename Message>
  Message& SetRange(Message& message) {
    message.set_buffer(Number());
    message.set_offset(Amount());
    if (Below(3)) message.set_size(Amount());
    return message;
  }

  v1::Op Op(uint64_t kind) {
    v1::Op op;
    switch (kind) {
      case 0:
        SetRange(*op.mutable_buffer_fill())
            .set_pattern(std::string(Below(6), 'p'));
        break;
      case 1: {
        v1::BufferCopy& copy = *op.mutable_buffer_copy();
        copy.set_source(Number());
        copy.set_source_offset(Amount());
        copy.set_destination(Below(2) ? copy.source() : Number());
        copy.set_destination_offset(Amount());
        if (Below(4)) copy.set_size(Amount());
        break;
      }
      case 2:
        op.mutable_program_exec()->set_program(Number());
        SetRange(*op.mutable_program_exec()->add_args());
        break;
      case 3:
        op.mutable_buffer_alloc()->set_buffer(Number());
        op.mutable_buffer_alloc()->set_size(Amount());
        break;
      case 4:
      case 5:
        SetRange(*op.mutable_buffer_view()).set_parent(Number());
        break;
      case 6:
        op.mutable_buffer_free()->set_buffer(Number());
        break;
      case 7:
        SetRange(*op.mutable_copy_in()).clear_size();
        op.mutable_copy_in()->mutable_content()->set_data(
            std::string(Below(10), 'd'));
        break;
      case 8:
        SetRange(*op.mutable_copy_out()).set_to_blob(Below(2));
        break;
      case 9:
        op.mutable_program_alloc()->set_program(Number());
        op.mutable_program_alloc()->set_language(v1::LANGUAGE_GLSL);
        op.mutable_program_alloc()->mutable_content()->set_text("");
        break;
      case 10:
        op.mutable_program_free()->set_program(Number());
        break;
      case 11:
        op.mutable_graph_record()->set_graph(Number());
        *op.mutable_graph_record()->add_ops() = Op(Below(3));
        break;
      case 12:
        op.mutable_graph_run()->set_graph(Number());
        break;
      case 13:
        op.mutable_graph_free()->set_graph(Number());
        break;
      default:
        break;
    }
    return op;
  }

  std::mt19937_64 random_;
};

Verdict Check(const v1::SubmitRequest& batch, uint64_t serial,
              HandleTable& table) {
  static const auto kDevice = Parse<v1::Device>(absl::StrCat(
      "api: API_VULKAN languages: LANGUAGE_GLSL limits { max_buffer_args: 1 "
      "max_threads_per_group: 1 max_buffer_size: ",
      kMaxBufferSize, " max_binding_size: ", kMaxBindingSize,
      " binding_alignment: ", kAlignment, "}"));
  const BatchContents contents;
  return CheckBatch(batch, {kDevice, contents, serial}, table);
}

std::optional<uint32_t> RefusedOp(const Verdict& verdict) {
  return verdict.refusal ? std::optional(verdict.refusal->op()) : std::nullopt;
}

v1::SubmitRequest Slice(const v1::SubmitRequest& batch, int from, int to) {
  v1::SubmitRequest slice;
  slice.mutable_ops()->Add(batch.ops().begin() + from,
                           batch.ops().begin() + to);
  return slice;
}

// A batch, and copies of the state that a random history has led to.
struct Trial {
  const v1::SubmitRequest& batch;
  // It and the next one are unused.
  uint64_t serial;
  HandleTable table;
  Model model;
  Generator& generator;
};

// Stops at the first failure, which names its seed.
void ForRandomBatches(absl::FunctionRef<void(Trial)> property) {
  for (const uint64_t seed : Seeds(kSeeds)) {
    Generator generator(seed);
    HandleTable table;
    Model model;
    for (uint64_t serial = 1; serial <= kBatchesPerSeed; ++serial) {
      const v1::SubmitRequest batch = generator.Batch(model);
      property({batch, serial, table, model, generator});
      ASSERT_FALSE(testing::Test::HasFailure())
          << "FARSHORE_SEED=" << seed << ", batch " << serial << ", on "
          << model.ToString() << "\n"
          << batch.DebugString();
      Check(batch, serial, table);
      model.Apply(batch);
      if (generator.Below(4) == 0) table.Commit(generator.Below(serial + 1));
    }
  }
}

TEST(BatchChecker, AgreesWithTheModel) {
  std::map<bool, int> verdicts;
  ForRandomBatches([&](Trial t) {
    const Verdict verdict = Check(t.batch, t.serial, t.table);
    EXPECT_EQ(RefusedOp(verdict), t.model.Apply(t.batch));
    EXPECT_EQ(Describe(t.table), t.model.ToString());
    ++verdicts[verdict.refusal.has_value()];
  });
  // Or the generator has stopped reaching one side.
  EXPECT_LT(verdicts[true], 10 * verdicts[false]);
  EXPECT_LT(verdicts[false], 10 * verdicts[true]);
}

TEST(BatchChecker, ARefusedBatchChangesNothing) {
  ForRandomBatches([](Trial t) {
    const std::string before = Describe(t.table);
    v1::SubmitRequest spoiled = t.batch;
    spoiled.add_ops();
    const Verdict verdict = Check(spoiled, t.serial, t.table);
    ASSERT_TRUE(verdict.refusal);
    EXPECT_EQ(verdict.refusal->completed_ops(), 0);
    EXPECT_THAT(verdict.sizes, IsEmpty());
    EXPECT_EQ(Describe(t.table), before);
    // Nor has it left anything to take back.
    t.table.RollBack({.batch = t.serial});
    EXPECT_EQ(Describe(t.table), before);
  });
}

TEST(BatchChecker, AcceptedRangesLieInsideTheirAllocation) {
  ForRandomBatches([](Trial t) {
    for (int op = 0; op < t.batch.ops_size(); ++op) {
      const v1::CopyOut& out = t.batch.ops(op).copy_out();
      const Verdict verdict =
          Check(Slice(t.batch, op, op + 1), t.serial + op, t.table);
      if (verdict.refusal) continue;
      t.model.Apply(t.batch.ops(op));
      const std::map<uint32_t, Region> buffers = BuffersIn(t.table);
      for (const auto& [number, region] : buffers) {
        ASSERT_TRUE(t.model.buffers.contains(number)) << "op " << op;
        EXPECT_LE(Wide(region.offset) + region.size,
                  t.model.allocations[t.model.buffers[number].allocation]);
      }
      if (!out.to_blob()) continue;
      const Wide end = Wide(out.offset()) + verdict.sizes.at(0);
      EXPECT_EQ(end, out.has_size() ? Wide(out.offset()) + out.size()
                                    : buffers.at(out.buffer()).size);
      EXPECT_LE(end, buffers.at(out.buffer()).size);
    }
  });
}

TEST(BatchChecker, TwoHalvesGetTheVerdictOfTheWhole) {
  ForRandomBatches([](Trial t) {
    HandleTable whole = t.table;
    const std::optional<uint32_t> wanted =
        RefusedOp(Check(t.batch, t.serial, whole));
    const int cut = t.generator.Below(t.batch.ops_size() + 1);
    std::optional<uint32_t> refused =
        RefusedOp(Check(Slice(t.batch, 0, cut), t.serial, t.table));
    if (!refused) {
      refused = RefusedOp(Check(Slice(t.batch, cut, t.batch.ops_size()),
                                t.serial + 1, t.table));
      if (refused) {
        *refused += cut;
        t.table.RollBack({.batch = t.serial});
      }
    }
    EXPECT_EQ(refused, wanted);
    EXPECT_EQ(Describe(t.table), Describe(whole));
  });
}

TEST(BatchChecker, RollingBackToAnOpEqualsCheckingOnlyThoseBefore) {
  ForRandomBatches([](Trial t) {
    HandleTable ahead = t.table;
    if (Check(t.batch, t.serial, ahead).refusal) return;
    // A later batch is checked before this one fails, and earlier ones finish.
    t.model.Apply(t.batch);
    Check(t.generator.Batch(t.model), t.serial + 1, ahead);
    ahead.Commit(t.serial - 1);
    for (int op = 0; op <= t.batch.ops_size(); ++op) {
      HandleTable rolled_back = ahead;
      rolled_back.RollBack({t.serial, op});
      HandleTable prefix = t.table;
      ASSERT_FALSE(Check(Slice(t.batch, 0, op), t.serial, prefix).refusal);
      EXPECT_EQ(Describe(rolled_back), Describe(prefix)) << "op " << op;
    }
  });
}

TEST(BatchChecker, WhatIsCommittedStays) {
  ForRandomBatches([](Trial t) {
    Check(t.batch, t.serial, t.table);
    t.model.Apply(t.batch);
    Check(t.generator.Batch(t.model), t.serial + 1, t.table);
    t.table.Commit(t.serial);
    t.table.RollBack({});
    EXPECT_EQ(Describe(t.table), t.model.ToString());
  });
}

}  // namespace
}  // namespace farshore::checker_test
