#include "bindings/transforms.h"

#include "cpu/transforms.h"

namespace t2sfast {
namespace {

struct Cpu {
  template <class T, class Map>
  static void run(const TransformArgs<T>& args, const Map& map) {
    void (*const kernel)(const TransformArgs<T>&, const Map&) = T2SFAST_DISPATCH(Transform<T, Map>::run);
    kernel(args, map);
  }
};

const BindingRegistrar registrar(bind_transforms<Cpu>);

}  // namespace
}  // namespace t2sfast
