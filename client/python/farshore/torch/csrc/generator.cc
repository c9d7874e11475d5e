#include "csrc/generator.h"

#include <ATen/EmptyTensor.h>

#include <array>
#include <cstring>
#include <string>
#include <string_view>

namespace farshore::extension {
namespace {

// The state is the worker's. On both CUDA and the CPU it starts with the seed,
// and on CUDA the offset follows.
class RemoteGenerator final : public c10::GeneratorImpl {
 public:
  RemoteGenerator(c10::DeviceIndex device, uint32_t number, uint64_t seed)
      : GeneratorImpl({kDeviceType, device},
                      c10::DispatchKeySet(c10::DispatchKey::PrivateUse1)),
        number_(number),
        seed_(seed) {}

  ~RemoteGenerator() override {
    const std::lock_guard lock(GlobalMutex());
    if (number_ != 0)
      Session::IfOpen(device_.index())->generators().GiveBack(number_);
  }

  uint32_t number() const { return number_; }

  void CopyFrom(const RemoteGenerator& other) {
    std::string message = Message();
    Writer(message).Varint(field::kGeneratorCopyOf, other.number_);
    Session::At(device_.index()).Send(field::kOpGenerator, message);
    seed_ = other.seed_;
  }

  void set_current_seed(uint64_t seed) override {
    seed_ = seed;
    if (Session* session = Session::IfOpen(device_.index())) {
      std::string message = Message();
      Writer(message).Varint(field::kGeneratorSeed, seed);
      session->Send(field::kOpGenerator, message);
    }
  }
  uint64_t current_seed() const override { return seed_; }
  uint64_t seed() override {
    set_current_seed(c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    return seed_;
  }

  // Copying a generator reads and writes its offset, so on the CPU that is 0.
  void set_offset(uint64_t offset) override {
    TORCH_CHECK(on_cuda() || offset == 0,
                "the generator has no offset, since its worker's PyTorch runs "
                "on the CPU");
    if (!on_cuda()) return;
    std::string state = State();
    std::memcpy(&state[sizeof seed_], &offset, sizeof offset);
    SetState(state);
  }
  uint64_t get_offset() const override {
    uint64_t offset = 0;
    if (on_cuda()) std::memcpy(&offset, &State()[sizeof seed_], sizeof offset);
    return offset;
  }

  void set_state(const c10::TensorImpl& state) override {
    at::detail::check_rng_state(state);
    SetState({static_cast<const char*>(state.data()),
              static_cast<size_t>(state.numel())});
  }
  c10::intrusive_ptr<c10::TensorImpl> get_state() const override {
    const std::string state = State();
    const at::TensorBase bytes =
        at::detail::empty_cpu({std::ssize(state)}, c10::kByte);
    state.copy(static_cast<char*>(bytes.mutable_data_ptr()), state.size());
    return bytes.getIntrusivePtr();
  }

 private:
  GeneratorImpl* clone_impl() const override {
    at::Generator clone = NewGenerator(device_.index());
    clone.get<RemoteGenerator>()->CopyFrom(*this);
    // The caller takes an object without references.
    auto* copy = new RemoteGenerator(device_.index(), 0, seed_);
    std::swap(copy->number_, clone.get<RemoteGenerator>()->number_);
    return copy;
  }

  std::string Message() const {
    std::string message;
    Writer(message).Varint(field::kGeneratorNumber, number_);
    return message;
  }

  std::string State() const {
    std::string message = Message();
    Writer(message).Flag(field::kGeneratorRead, true);
    return std::string(
        Reader(Session::At(device_.index()).Wait(field::kOpGenerator, message))
            .Find(field::kResultData));
  }

  bool on_cuda() const { return Session::At(device_.index()).options().cuda; }

  // Waits, since the worker may refuse the state.
  void SetState(std::string_view state) {
    std::string message = Message();
    Writer(message).Bytes(field::kGeneratorState, state);
    Session::At(device_.index()).Wait(field::kOpGenerator, message);
    state.copy(reinterpret_cast<char*>(&seed_), sizeof seed_);
  }

  uint32_t number_;
  uint64_t seed_;
};

}  // namespace

const at::Generator& DefaultGenerator(c10::DeviceIndex device) {
  static const auto* const kGenerators = [] {
    auto* generators = new std::array<at::Generator, kMaxDevices>;
    for (c10::DeviceIndex i = 0; i < kMaxDevices; ++i) {
      generators->at(i) = at::make_generator<RemoteGenerator>(
          i, 0, c10::detail::getNonDeterministicRandom(/*is_cuda=*/true));
    }
    return generators;
  }();
  return kGenerators->at(device);
}

at::Generator NewGenerator(c10::DeviceIndex device) {
  Session& session = Session::At(device);
  std::unique_lock lock(GlobalMutex());
  const uint32_t number = session.generators().Take();
  lock.unlock();
  at::Generator generator =
      at::make_generator<RemoteGenerator>(session.device().index(), number, 0);
  generator.set_current_seed(c10::default_rng_seed_val);
  return generator;
}

void CopyGenerator(const at::Generator& to, const at::Generator& from) {
  TORCH_CHECK(to.device().is_privateuseone() && to.device() == from.device(),
              "the generators are not of one farshore device");
  to.get<RemoteGenerator>()->CopyFrom(*from.get<RemoteGenerator>());
}

void SendDefaultSeed(const Session& session) {
  at::Generator generator = DefaultGenerator(session.device().index());
  generator.set_current_seed(generator.current_seed());
}

uint32_t NumberOf(const at::Generator& generator, const Session& session) {
  TORCH_CHECK(generator.device() == session.device(),
              "Expected a generator on ", session.device(),
              ", but found one on ", generator.device());
  return generator.get<RemoteGenerator>()->number();
}

}  // namespace farshore::extension
