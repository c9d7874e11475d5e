#ifndef FARSHORE_TORCH_CSRC_GENERATOR_H_
#define FARSHORE_TORCH_CSRC_GENERATOR_H_

#include <ATen/core/Generator.h>

#include <cstdint>

#include "csrc/session.h"

namespace farshore::extension {

// Needs no session until its state is read or set.
const at::Generator& DefaultGenerator(c10::DeviceIndex device);
at::Generator NewGenerator(c10::DeviceIndex device);
// Unlike reading one state and writing it to the other, this does not wait.
void CopyGenerator(const at::Generator& to, const at::Generator& from);
// Gives a new session the seed that its default generator has so far.
void SendDefaultSeed(const Session& session);

// The generator's number on the worker. Throws unless it is of `session`.
uint32_t NumberOf(const at::Generator& generator, const Session& session);

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_GENERATOR_H_
