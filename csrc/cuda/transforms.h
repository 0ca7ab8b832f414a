// The CUDA kernels of the transforms. They run on the current device, which the caller must set to the tensors' device.
#pragma once

#include <string>

#include "common/decompose.h"
#include "common/delay.h"
#include "common/resample.h"
#include "common/stft.h"

namespace t2sfast::cuda {

template <class T>
void run(const TransformArgs<T>&, const Delay&);
// The transposed map needs a workspace of row_count * frame_count * n_fft values.
template <class T>
void run(const TransformArgs<T>&, const Stft&);
template <class T>
void run(const TransformArgs<T>&, const Resample&);
template <class T>
void run(const TransformArgs<T>&, const PackedResample&);
template <class T>
void run(const TransformArgs<T>&, const Decompose&);

// Returns why the kernels cannot run on the current device, such as an old driver or architecture, or "" if they can.
std::string get_cuda_error();

}  // namespace t2sfast::cuda
