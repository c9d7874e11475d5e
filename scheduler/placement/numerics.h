#ifndef FARSHORE_SCHEDULER_PLACEMENT_NUMERICS_H_
#define FARSHORE_SCHEDULER_PLACEMENT_NUMERICS_H_

// cuBLAS and cuDNN repeat their results bit for bit only with the same version
// and number of multiprocessors. Farshore's own kernels depend on neither, but
// round differently on tensor cores.

#include <string>

#include "farshore/v1/batch.pb.h"
#include "farshore/v1/device.pb.h"

namespace farshore {

// Names a device's "numerics", such as "cuBLAS 13.1.0 on 132 multiprocessors".
// Devices with equal architecture and numerics give the same results. Never
// empty. The catalog stores the text, so its wording cannot change.
// PyTorch's version counts for a session whose `selector` asks for it.
std::string NumericsOf(const v1::Device& device,
                       const v1::DeviceSelector& selector = {});

// Whether the batch's results may depend on its device's numerics.
bool MayUseLibraries(const v1::SubmitRequest& batch);

}  // namespace farshore

#endif  // FARSHORE_SCHEDULER_PLACEMENT_NUMERICS_H_
