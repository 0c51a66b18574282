#include <functional>

#include "../forms.hpp"
#include "cases.hpp"

namespace oracle::tiles {
namespace {

struct element {
  CUtensorMapDataType type;
  int bytes;
  /// What the tensor is filled with.
  const char* values;
};

constexpr element elements[] = {
    {CU_TENSOR_MAP_DATA_TYPE_UINT8, 1, "b32"},         {CU_TENSOR_MAP_DATA_TYPE_UINT16, 2, "b32"},
    {CU_TENSOR_MAP_DATA_TYPE_UINT32, 4, "b32"},        {CU_TENSOR_MAP_DATA_TYPE_INT32, 4, "b32"},
    {CU_TENSOR_MAP_DATA_TYPE_UINT64, 8, "b32"},        {CU_TENSOR_MAP_DATA_TYPE_INT64, 8, "b32"},
    {CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, "b32"},       {CU_TENSOR_MAP_DATA_TYPE_FLOAT32, 4, "edges"},
    {CU_TENSOR_MAP_DATA_TYPE_FLOAT64, 8, "f32"},       {CU_TENSOR_MAP_DATA_TYPE_BFLOAT16, 2, "b32"},
    {CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ, 4, "edges"}, {CU_TENSOR_MAP_DATA_TYPE_TFLOAT32, 4, "edges"},
    {CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ, 4, "edges"}};

using place = std::vector<int>;

std::string operand_for(const place& at) {
  std::string text;
  for (const int each : at) text += (text.empty() ? "[map, {" : ", ") + std::to_string(each);
  return text + "}]";
}

tile_case copy_of(const std::string& name, const tensor& map, const std::string& code) {
  const std::string values = elements[map.type].values;
  return {.name = name,
          .code = "setp.ne.u32 p, tid, 0; @p bra copied;\n" + code + "\ncopied:",
          .types = {"b32", values, "b32", "b32", values},
          .output_bytes = 2048,
          .map = map};
}

/// `before` may point `map` to a changed copy, which is then to move as many bytes.
tile_case load(const std::string& name, const tensor& map, const place& at, int offset = 0,
               const std::string& before = "") {
  std::size_t bytes = std::size_t{map.box[0]} * elements[map.type].bytes;
  for (std::size_t i = 1; i < at.size(); ++i) bytes *= (map.box[i] + map.steps[i] - 1) / map.steps[i];
  // A wait that gives up shows in the first word.
  tile_case made = copy_of(
      "load " + name + " " + operand_for(at), map,
      "mbarrier.arrive.expect_tx.shared.b64 _, [bar], " + std::to_string(bytes) + ";\ncp.async.bulk.tensor." +
          std::to_string(at.size()) + "d.shared::cluster.global.tile.mbarrier::complete_tx::bytes [b+" +
          std::to_string(offset) + "], " + operand_for(at) +
          ", [bar];\nmov.b32 i, 0; again: mbarrier.test_wait.parity.shared.b64 p, [bar], 0; add.u32 i, i, "
          "1;\n"
          "setp.lt.and.u32 q, i, 100000, !p; @q bra again; @!p st.shared.b32 [b], 0xdead;");
  made.code = before + made.code;
  made.shows_shared = true;
  return made;
}

tile_case store(const std::string& name, const tensor& map, const place& at, int offset = 0,
                const std::string& operation = "") {
  return copy_of("store" + operation + " " + name + " " + operand_for(at), map,
                 std::string(operation.empty() ? "cp" : "cp.reduce") + ".async.bulk.tensor." +
                     std::to_string(at.size()) + "d.global.shared::cta" + operation + ".tile.bulk_group " +
                     operand_for(at) + ", [b+" + std::to_string(offset) +
                     "];\ncp.async.bulk.commit_group; cp.async.bulk.wait_group 0;");
}

void add_both(std::vector<tile_case>& all, const std::string& name, const tensor& map, const place& at,
              int offset = 0) {
  all.push_back(load(name, map, at, offset));
  all.push_back(store(name, map, at, offset));
}

void add_shapes(std::vector<tile_case>& all) {
  for (cuuint32_t swizzle = 0; swizzle < 4; ++swizzle) {
    for (cuuint32_t width = 8; width <= (swizzle == 0 ? 64 : 8U << swizzle); width *= 2) {
      const tensor map{.box = {width, 11}, .swizzle = static_cast<CUtensorMapSwizzle>(swizzle)};
      const std::string name = "swizzle " + std::to_string(swizzle) + ", width " + std::to_string(width);
      add_both(all, name, map, {8, 1});
      if (swizzle != 0 && width == 8U << swizzle) add_both(all, name + ", offset", map, {16, 4}, 384);
    }
  }
  add_both(all, "48 of 64 bytes", {.box = {24, 5}, .swizzle = CU_TENSOR_MAP_SWIZZLE_64B}, {0, 0});
  for (const place& at : {place{64, 8}, {72, 0}, {0, 12}}) add_both(all, "past the end", {}, at);
  all.push_back(load("before the start", {}, {-8, -3}));
  add_both(all, "a ragged row", {.sizes = {67, 12}}, {56, 0});
  add_both(all, "a box larger than all", {.sizes = {8, 2}}, {0, 0});
  add_both(all, "1d", {.sizes = {300}, .strides = {}, .box = {256}}, {64});
  add_both(all, "1d, swizzled",
           {.sizes = {300}, .strides = {}, .box = {64}, .swizzle = CU_TENSOR_MAP_SWIZZLE_128B}, {64}, 128);
  add_both(all, "3d", {.sizes = {24, 5, 6}, .strides = {48, 256}, .box = {16, 3, 4}}, {16, 3, 1});
  add_both(all, "4d",
           {.sizes = {16, 3, 4, 3},
            .strides = {512, 32, 128},
            .box = {16, 2, 3, 2},
            .swizzle = CU_TENSOR_MAP_SWIZZLE_32B},
           {0, 1, 2, 1});
  add_both(all, "5d", {.sizes = {16, 2, 3, 2, 3}, .strides = {32, 64, 192, 384}, .box = {8, 2, 2, 3, 2}},
           {8, 0, 1, 0, 2});
  add_both(all, "steps", {.steps = {1, 3}}, {0, 7});
  all.push_back(load("a repeated row", {.strides = {0}}, {0, 0}));
}

void add_types(std::vector<tile_case>& all) {
  for (const auto& [type, bytes, values] : elements) {
    const auto width = static_cast<cuuint32_t>(128 / bytes);
    tensor map{.type = type, .sizes = {width, 12}, .box = {width, 8}};
    const std::string name = "type " + std::to_string(type);
    const std::size_t first = all.size();
    add_both(all, name, map, {0, 0});
    const bool is_float = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    const char* operations = type == CU_TENSOR_MAP_DATA_TYPE_UINT32   ? "{add,min,max,inc,dec,and,or,xor}"
                             : type == CU_TENSOR_MAP_DATA_TYPE_UINT64 ? "{add,min,max,and,or,xor}"
                             : type == CU_TENSOR_MAP_DATA_TYPE_INT64  ? "{min,max}"
                             : type == CU_TENSOR_MAP_DATA_TYPE_INT32 || (is_float && bytes == 2)
                                 ? "{add,min,max}"
                                 : "add";
    for (const std::string& each : type >= CU_TENSOR_MAP_DATA_TYPE_UINT32 ? expand(operations) : words())
      all.push_back(store(name, map, {0, 0}, 0, "." + each));
    map.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA;
    if (is_float) all.push_back(load(name + ", NaN", map, {16 / bytes, 10}));
    for (std::size_t i = first; i < all.size(); ++i) all[i].output_bytes = 1024;
  }
}

/// Every field is set on the device, in a map that starts as zeros.
void add_made_on_device(std::vector<tile_case>& all) {
  std::string fields;
  for (const char* each :
       {"global_address.shared::cta.b1024.b64 [a], out", "rank.shared::cta.b1024.b32 [a], 1",
        "box_dim.shared::cta.b1024.b32 [a], 0, 32", "box_dim.shared::cta.b1024.b32 [a], 1, 8",
        "global_dim.shared::cta.b1024.b32 [a], 0, 40", "global_dim.shared::cta.b1024.b32 [a], 1, 6",
        "global_stride.shared::cta.b1024.b64 [a], 0, 96", "element_stride.shared::cta.b1024.b32 [a], 0, 1",
        "element_stride.shared::cta.b1024.b32 [a], 1, 2", "elemtype.shared::cta.b1024.b32 [a], 10",
        "interleave_layout.shared::cta.b1024.b32 [a], 0", "swizzle_mode.shared::cta.b1024.b32 [a], 2",
        "fill_mode.shared::cta.b1024.b32 [a], 1"})
    fields += std::string("@p tensormap.replace.tile.") + each + ";\n";
  all.push_back(load("made on the device", {.box = {32, 4}}, {16, 1}, 0,
                     "mov.b32 i, a; mad.lo.u32 i, tid, 4, i; st.shared.b32 [i], 0; bar.warp.sync -1; "
                     "setp.eq.u32 p, tid, 0;\n" +
                         fields +
                         "bar.warp.sync -1; add.u64 map, out, 16384;\n"
                         "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync."
                         "aligned [map], [a], 128;\n"
                         "fence.proxy.tensormap::generic.acquire.gpu [map], 128;\n"));
}

/// CuTe DSL and cuda-tile write a map's first half themselves, with one bit that the driver leaves clear.
void add_written_by_hand(std::vector<tile_case>& all) {
  all.push_back(
      load("written by hand", {.box = {32, 4}}, {16, 1}, 0,
           "mov.b32 i, a; mad.lo.u32 i, tid, 4, i; setp.lt.u32 p, tid, 16; @p st.shared.b32 [i], 0; "
           "bar.warp.sync -1;\n"
           "setp.eq.u32 p, tid, 0; @p st.shared.b64 [a], out; @p st.shared.v2.b32 [a+8], {0x44092, 6};\n"
           "@p st.shared.v2.b32 [a+32], {39, 5}; @p st.shared.b32 [a+52], 0x1f000000; @p st.shared.b32 "
           "[a+56], 3;\n"
           "bar.warp.sync -1; add.u64 map, out, 16384;\n"
           "tensormap.cp_fenceproxy.global.shared::cta.tensormap::generic.release.gpu.sync.aligned [map], "
           "[a], 128;\n"
           "fence.proxy.tensormap::generic.acquire.gpu [map], 128;\n"));
}

/// Each shows which bits of 128 random bytes a field takes.
void add_replacements(std::vector<tile_case>& all) {
  const auto add = [&](const std::string& field, const std::string& operands) {
    const std::string type = field == "global_address" || field == "global_stride" ? "b64" : "b32";
    all.push_back({.name = "replace " + field + " " + operands,
                   .code = "setp.eq.u32 p, tid, 0; @p tensormap.replace.tile." + field + ".global.b1024." +
                           type + " [out], " + operands + ";",
                   .output_bytes = 128});
  };
  add("global_address", "0x123456789ab0");
  add("rank", "3");
  add("interleave_layout", "2");
  add("fill_mode", "1");
  for (int i = 0; i < 5; ++i) {
    const std::string dimension = std::to_string(i) + ", ";
    add("box_dim", dimension + "200");
    add("global_dim", dimension + "77777");
    add("global_stride", dimension + "0xfedcba9870");
    add("element_stride", dimension + "3");
    if (i < 4) add("swizzle_mode", std::to_string(i));
  }
  for (std::size_t i = 0; i < std::size(elements); ++i) add("elemtype", std::to_string(i));
}

void add_encodings(std::vector<tile_case>& all) {
  const auto add = [&](const std::string& name, const tensor& map) {
    all.push_back({.name = "encode " + name, .map = map});
  };
  const auto each = [&](const std::string& name, std::initializer_list<cuuint64_t> values,
                        const std::function<void(tensor&, cuuint64_t)>& set) {
    for (const cuuint64_t value : values) {
      tensor map;
      set(map, value);
      add(name + " " + std::to_string(value), map);
    }
  };
  constexpr cuuint64_t one = 1;
  each("offset", {8, 16}, [](tensor& t, cuuint64_t x) { t.offset = static_cast<int>(x); });
  each("size", {0, 1, one << 32, (one << 32) + 1}, [](tensor& t, cuuint64_t x) { t.sizes[1] = x; });
  each("stride", {0, 16, 152, (one << 40) - 16, one << 40},
       [](tensor& t, cuuint64_t x) { t.strides[0] = x; });
  each("width", {0, 4, 12, 24, 256, 264}, [](tensor& t, cuuint64_t x) { t.box[0] = x; });
  each("height", {0, 256, 257}, [](tensor& t, cuuint64_t x) { t.box[1] = x; });
  each("first step", {0, 2, 9}, [](tensor& t, cuuint64_t x) { t.steps[0] = x; });
  each("step", {0, 8, 9}, [](tensor& t, cuuint64_t x) { t.steps[1] = x; });
  each("type", {0, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13},
       [](tensor& t, cuuint64_t x) { t.type = static_cast<CUtensorMapDataType>(x); });
  each("swizzle", {1, 2, 3, 4, 6, 7},
       [](tensor& t, cuuint64_t x) { t.swizzle = static_cast<CUtensorMapSwizzle>(x); });
  each("promotion", {1, 2, 3},
       [](tensor& t, cuuint64_t x) { t.promotion = static_cast<CUtensorMapL2promotion>(x); });
  each("rank", {0, 5, 6}, [](tensor& t, cuuint64_t x) {
    t = {.sizes = std::vector<cuuint64_t>(x, 8),
         .strides = {16, 128, 1024, 8192, 65536},
         .box = std::vector<cuuint32_t>(x, 1)};
    if (x != 0) t.box[0] = 8;
  });
  // The box has to fit in shared memory.
  each("box in KiB", {128, 227, 228, 229, 256}, [](tensor& t, cuuint64_t x) {
    t = {.sizes = {256, 256, 2}, .strides = {512, 131072}, .box = {256, static_cast<cuuint32_t>(x), 2}};
  });
  add("wider than its swizzle", {.box = {24, 8}, .swizzle = CU_TENSOR_MAP_SWIZZLE_32B});
  add("NaN for floats",
      {.type = CU_TENSOR_MAP_DATA_TYPE_FLOAT16, .fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA});
  add("every dimension", {.sizes = {72, 12, 5, 6, 7},
                          .strides = {0x1234567890, 0x2345678900, 0x3456789ab0, 0x456789abc0},
                          .box = {16, 8, 3, 4, 5},
                          .steps = {1, 2, 3, 4, 5}});
  add("NaN for integers", {.fill = CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA});
}

}  // namespace

std::vector<tile_case> tensor_cases() {
  std::vector<tile_case> all;
  for (const auto add :
       {add_shapes, add_types, add_made_on_device, add_written_by_hand, add_replacements, add_encodings})
    add(all);
  return all;
}

}  // namespace oracle::tiles
