#include <regex>

#include "../forms.hpp"
#include "cases.hpp"

namespace oracle::tiles {
namespace {

struct shape {
  int m, n, k;
};

shape shape_in(const std::string& opcode) {
  std::smatch found;
  std::regex_search(opcode, found, std::regex(R"(m(\d+)n(\d+)k(\d+))"));
  return {std::stoi(found[1]), std::stoi(found[2]), std::stoi(found[3])};
}

words types_in(const std::string& opcode) {
  static const std::regex any_type(R"(\b([suf]\d+|bf16|tf32|e\dm\d)\b)");
  return {std::sregex_token_iterator(opcode.begin(), opcode.end(), any_type), {}};
}

int bits_of(const std::string& type) {
  return type[0] == 'e' ? 8 : std::stoi(type.substr(type.find_first_of("123456789")));
}

int registers_for(int elements, const std::string& type) { return elements * bits_of(type) / 32 / 32; }

std::string list_of(char name, int count) {
  std::string list;
  for (int i = 0; i < count; ++i) list += (i == 0 ? "{" : ", ") + (name + std::to_string(i));
  return list + "}";
}

/// Inputs are below 2 in magnitude. The bound is relative to what the magnitudes of the terms can add up to.
double tolerance_for(const std::string& result, const std::string& input, int k) {
  const int bits = result == "f16" ? 11 : input[0] == 'e' ? 13 : 22;
  return result == "s32" ? 0 : (4.0 * k + 2) / (1 << bits);
}

tile_case product(const std::string& opcode, const words& dabc, std::array<int, 4> counts) {
  const auto [a, b, c, d] = counts;
  return {.name = opcode,
          .code = opcode + " " + list_of('d', d) + ", " + list_of('a', a) + ", " + list_of('b', b) + ", " +
                  list_of('c', c) + ";",
          .types = {dabc[1], dabc[2], dabc[1], dabc[2], dabc[3]},
          .registers = counts,
          .result_type = dabc[0],
          .tolerance = tolerance_for(dabc[0], dabc[1], shape_in(opcode).k)};
}

void add_moves(std::vector<tile_case>& all) {
  const std::string row = "mul.lo.u32 i, tid, 37; rem.u32 i, i, 61; mov.b32 j, b; mad.lo.u32 i, i, 16, j;\n";
  for (const std::string& form : expand(".sync.aligned.m8n8.{x1,x2,x4}{,.trans}.shared.b16")) {
    const int count = form[form.find(".x") + 2] - '0';
    all.push_back({.name = "ldmatrix" + form,
                   .code = row + "ldmatrix" + form + list_of('d', count) + ", [i];",
                   .registers = {0, 0, 0, count}});
    all.push_back({.name = "stmatrix" + form,
                   .code = row + "stmatrix" + form + " [i], " + list_of('a', count) + ";",
                   .registers = {count},
                   .output_bytes = 1024,
                   .shows_shared = true});
  }
  const std::string move = "movmatrix.sync.aligned.m8n8.trans.b16";
  all.push_back({.name = move, .code = move + " d0, a0;", .registers = {1, 0, 0, 1}});
}

void add_mma(std::vector<tile_case>& all) {
  for (const char* pattern :
       {"m16n8k{8,16}.row.col.{f16.f16.f16.f16,f32.f16.f16.f32,f32.bf16.bf16.f32}",
        "m16n8k{4,8}.row.col.f32.tf32.tf32.f32", "m16n8k{16,32}.row.col.f32.{e4m3,e5m2}.{e4m3,e5m2}.f32",
        "m16n8k{16,32}.row.col.f16.e4m3.e4m3.f16",
        "{m8n8k16,m16n8k16,m16n8k32}.row.col{,.satfinite}.s32.{s8,u8}.{s8,u8}.s32"}) {
    for (const std::string& opcode : expand(std::string("mma.sync.aligned.") + pattern)) {
      const auto [m, n, k] = shape_in(opcode);
      const words types = types_in(opcode);
      all.push_back(product(opcode, types,
                            {registers_for(m * k, types[1]), registers_for(k * n, types[2]),
                             registers_for(m * n, types[3]), registers_for(m * n, types[0])}));
    }
  }
}

int wmma_registers(char matrix, const shape& s, const std::string& type) {
  if (matrix >= 'c') return registers_for(s.m * s.n, type);
  return type == "f16" ? 8 : registers_for((matrix == 'a' ? s.m : s.n) * s.k, type);
}

void add_wmma_accesses(std::vector<tile_case>& all) {
  for (const char* pattern :
       {"load.{a,b}.sync.aligned.{row,col}.{m16n16k16,m8n32k16,m32n8k16}.shared.{f16,bf16,s8}",
        "load.{a,b}.sync.aligned.{row,col}.m16n16k8.shared.tf32",
        "{load.c,store.d}.sync.aligned.{row,col}.{m16n16k16,m8n32k16,m32n8k16}.shared.{f16,f32,s32}",
        "{load.c,store.d}.sync.aligned.{row,col}.m16n16k8.shared.f32"}) {
    for (const std::string& opcode : expand(std::string("wmma.") + pattern)) {
      const std::string type = types_in(opcode)[0];
      const char matrix = opcode[opcode.find(".sync") - 1];
      const int count = wmma_registers(matrix, shape_in(opcode), type);
      const std::string index = "index" + std::to_string(bits_of(type));
      tile_case& added =
          all.emplace_back(tile_case{.name = opcode, .types = {index, index, index, "b32", "b32"}});
      if (matrix == 'd') {
        added.code = opcode + " [b], " + list_of('a', count) + ";";
        added.registers[0] = count;
        added.output_bytes = 128 * count;
        added.shows_shared = true;
      } else {
        // A byte has too few values to number more elements.
        added.code = opcode + list_of('d', count) + (type == "s8" ? ", [a];" : ", [a], 48;");
        added.registers[3] = count;
      }
    }
  }
}

void add_wmma_products(std::vector<tile_case>& all) {
  for (const char* pattern :
       {"{row,col}.{row,col}.{m16n16k16,m8n32k16,m32n8k16}.{f32.f32,f32.bf16.bf16.f32,s32.s8.s8.s32}",
        "row.col.{m16n16k16,m8n32k16,m32n8k16}.{f16.f16,f32.f16,f16.f32,s32.u8.u8.s32.satfinite}",
        "{row,col}.{row,col}.m16n16k8.f32.tf32.tf32.f32"}) {
    for (const std::string& opcode : expand(std::string("wmma.mma.sync.aligned.") + pattern)) {
      words types = types_in(opcode);
      if (types.size() == 2) types.insert(types.begin() + 1, 2, "f16");
      const shape s = shape_in(opcode);
      tile_case added = product(opcode, types,
                                {wmma_registers('a', s, types[1]), wmma_registers('b', s, types[2]),
                                 wmma_registers('c', s, types[3]), wmma_registers('d', s, types[0])});
      if (types[3] == "f16") added.tolerance = tolerance_for("f16", "f16", s.k);
      // Only a load makes a valid fragment, since some hold an element twice.
      const std::string size = opcode.substr(opcode.find(".m", 10), opcode.find('.', 31) - 29);
      for (const int i : {0, 1}) {
        const char matrix = "ab"[i];
        added.code = std::string("wmma.load.") + matrix + ".sync.aligned" + opcode.substr(21 + 4 * i, 4) +
                     size + ".shared." + types[1 + i] + list_of(matrix, added.registers[i]) + ", [" + matrix +
                     "];\n" + added.code;
      }
      all.push_back(added);
    }
  }
}

struct shared_layout {
  /// As in a descriptor: none, then 128, 64 and 32 bytes.
  std::uint64_t swizzle = 1;
  bool is_transposed = false;
  std::uint64_t start = 0;
  std::uint64_t base_offset = 0;

  std::string descriptor(const std::string& into, char array) const {
    const std::uint64_t leading = is_transposed ? 2048 : 256, stride = 1024;
    const std::uint64_t bits =
        start / 16 | leading / 16 << 16 | stride / 16 << 32 | base_offset << 49 | swizzle << 62;
    return std::string("mov.b32 i, ") + array + "; bfe.u32 i, i, 4, 14; cvt.u64.u32 " + into +
           ", i; add.u64 " + into + ", " + into + ", " + std::to_string(bits) + "U;\n";
  }
};

/// `scales` are those of D, A and B.
tile_case warpgroup_product(const std::string& form, bool a_in_registers, const shared_layout& layout,
                            std::array<int, 3> scales = {1, 1, 1}) {
  const std::string opcode = "wgmma.mma_async.sync.aligned." + form;
  const words types = types_in(opcode);
  const int count = registers_for(16 * shape_in(opcode).n, types[0]);
  std::string operands =
      std::string(a_in_registers ? list_of('a', 4) : "x") + ", y, " + std::to_string(scales[0]);
  if (types[0] != "s32") operands += ", " + std::to_string(scales[1]) + ", " + std::to_string(scales[2]);
  for (int i = a_in_registers ? 1 : 0; bits_of(types[1]) == 16 && i < 2; ++i)
    operands += layout.is_transposed ? ", 1" : ", 0";
  std::string code = layout.descriptor("x", 'a') + layout.descriptor("y", 'b');
  for (int i = 0; i < count; ++i) code += "mov.b32 d" + std::to_string(i) + ", c" + std::to_string(i) + ";\n";
  return {.name = opcode + " " + operands + ", swizzle " + std::to_string(layout.swizzle) + " from " +
                  std::to_string(layout.start) + " on " + std::to_string(layout.base_offset),
          .code = code + "wgmma.fence.sync.aligned;\n" + opcode + list_of('d', count) + ", " + operands +
                  ";\nwgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
          .threads = 128,
          .types = {types[1], types[2], types[1], "b32", types[0]},
          .registers = {4, 0, count, count},
          .result_type = types[0],
          .tolerance = tolerance_for(types[0], types[1], shape_in(opcode).k)};
}

void add_wgmma(std::vector<tile_case>& all) {
  for (const char* pattern :
       {"m64n8k16.{f16.f16.f16,f32.f16.f16,f32.bf16.bf16}", "m64n8k8.f32.tf32.tf32",
        "m64n8k32.{f16,f32}.{e4m3,e5m2}.{e4m3,e5m2}", "m64n8k32{,.satfinite}.s32.{s8,u8}.{s8,u8}"}) {
    for (const std::string& form : expand(pattern)) {
      for (const bool in_registers : {false, true}) all.push_back(warpgroup_product(form, in_registers, {}));
    }
  }
  const std::string narrow = "m64n16k16.f16.f16.f16";
  for (std::uint64_t swizzle = 0; swizzle < 4; ++swizzle) {
    all.push_back(warpgroup_product("m64n24k32.s32.s8.s8", false, {swizzle}));
    all.push_back(warpgroup_product("m64n72k16.f16.f16.f16", false, {swizzle, true}));
    all.push_back(warpgroup_product(narrow, false, {swizzle, false, 128}));
    if (swizzle != 0) all.push_back(warpgroup_product(narrow, false, {swizzle, false, 384, 3}));
  }
  all.push_back(warpgroup_product(narrow, false, {1, false, 96}));
  all.push_back(warpgroup_product(narrow, false, {2, false, 32}));
  all.push_back(warpgroup_product(narrow, true, {1, true, 32}));
  for (const std::array<int, 3> scales : {std::array{0, 1, 1}, {1, -1, 1}, {1, 1, -1}, {0, -1, -1}})
    all.push_back(warpgroup_product(narrow, false, {}, scales));
  all.push_back(warpgroup_product("m64n256k16.f16.f16.f16", true, {}));
}

}  // namespace

std::vector<tile_case> matrix_cases() {
  std::vector<tile_case> all;
  for (const auto add : {add_moves, add_mma, add_wmma_accesses, add_wmma_products, add_wgmma}) add(all);
  return all;
}

}  // namespace oracle::tiles
