#include "bindings/transforms.h"
#include "cuda/transforms.h"

namespace t2sfast {
namespace {

struct Cuda {
  template <class T, class Map>
  static void run(const TransformArgs<T>& args, const Map& map) {
    cuda::run(args, map);
  }
};

}  // namespace
}  // namespace t2sfast

PYBIND11_MODULE(_cuda, m) {
  m.def("get_cuda_error", t2sfast::cuda::get_cuda_error);
  t2sfast::bind_transforms<t2sfast::Cuda>(m);
}
