#ifndef FARSHORE_TORCH_CSRC_INFERENCE_H_
#define FARSHORE_TORCH_CSRC_INFERENCE_H_

// Works out an operator's results without asking the worker.

#include <optional>

#include "csrc/arguments.h"
#include "csrc/definitions.h"

namespace farshore::extension {

// Returns nothing if only the worker can tell. That includes a call that looks
// wrong, so that the error is the worker's own.
std::optional<Outcome> Infer(const Arguments& arguments, const Policy& policy);

// Whether other calls of the same signature may give other results.
bool DependsOnData(const Arguments& arguments);

// Whether this thread is in a dry run: Infer is running an operator's own C++
// on the real tensors, and what that calls must not be recorded.
bool InDryRun();
// Whether that is of a structured operator, which has made its outputs by the
// time that it calls its `out` form.
bool InStructuredDryRun();

// Runs the inference that this thread has asked Python to attempt.
void ResumeInference();

}  // namespace farshore::extension

#endif  // FARSHORE_TORCH_CSRC_INFERENCE_H_
