#include "forms.hpp"

#include <cmath>

namespace oracle {
namespace {

constexpr const char* both_predicates = "selp.b32 t, 1, 0, p; selp.b32 u, 2, 0, q; or.b32 d, t, u;";

void add_integers(form_list& list) {
  list.uniform("{add,sub,mul.lo,mul.hi,div,rem,min,max}.{u,s}{16,32,64}", 2);
  list.uniform("{add,sub}.sat.s32", 2);
  list.uniform("{add,min,max}.{u,s}16x2", 2);
  list.uniform("{min,max}.relu.{s32,s16x2}", 2);
  list.uniform("mul24.{lo,hi}.{u,s}32", 2);
  list.uniform("{mad.lo,mad.hi,sad}.{u,s}{16,32,64}", 3);
  list.uniform("mad24.{lo,hi}.{u,s}32", 3);
  list.uniform("{mad,mad24}.hi.sat.s32", 3);
  list.uniform("{abs,neg}.s{16,32,64}", 1);
  list.uniform("{dp4a,dp2a.lo,dp2a.hi}.{u,s}32.{u,s}32", 3);
  for (const auto& [narrow, wide] : {std::pair{"16", "b32"}, {"32", "b64"}}) {
    list.typed(std::string("mul.wide.{u,s}") + narrow, wide, {"T", "T"});
    list.typed(std::string("mad.wide.{u,s}") + narrow, wide, {"T", "T", wide});
  }
  for (const std::string& type : expand("{u,s}{32,64}")) {
    for (const std::string& op : expand("{add,sub}")) {
      const std::string start = op + ".cc." + type + " t, a, b; ", carried = op + "c." + type;
      list.custom("{addc,subc}", start + "$." + type + " d, c, e;", type, words(4, type));
      list.custom("", start + op + "c.cc." + type + " t, c, e; " + carried + " d, t, 5;", type,
                  words(4, type));
    }
    list.custom(
        "{lo,hi}",
        "mad.$.cc." + type + " t, a, b, c; madc.$.cc." + type + " t, b, e, t; addc." + type + " d, t, 0;",
        type, words(4, type));
  }
  list.uniform("v{add,sub,absdiff,min,max}.{u32.u32.u32,s32.s32.s32,s32.u32.s32}", 2);
  list.uniform("v{add,absdiff}.u32.u32.u32.add", 3);
  list.uniform("v{add,sub,absdiff,min,max}{2,4}.{u32.u32.u32,s32.s32.s32}{,.sat,.add}", 3);
  list.typed("v{shl,shr}.u32.u32.u32.{clamp,wrap}.add", "b32", {"b32", "count", "b32"});
}

void add_bits(form_list& list) {
  list.uniform("{and,or,xor}.b{16,32,64}", 2);
  list.uniform("{not,cnot}.b{16,32,64}", 1);
  list.uniform("brev.b{32,64}", 1);
  list.typed("{popc,clz}.b{32,64}", "b32", {"T"});
  list.typed("bfind{,.shiftamt}.{u,s}{32,64}", "b32", {"T"});
  list.typed("{shl.b,shr.b,shr.u,shr.s}{16,32,64}", "T", {"T", "count"});
  list.typed("shf.{l,r}.{clamp,wrap}.b32", "T", {"T", "T", "count"});
  list.typed("szext.{clamp,wrap}.{u,s}32", "T", {"T", "count"});
  list.typed("bmsk.{clamp,wrap}.b32", "T", {"count", "count"});
  list.custom("bfe.{u,s}{32,64}", "and.b32 b, b, 255; and.b32 c, c, 255; $ d, a, b, c;", "T",
              {"T", "count", "count"});
  list.custom("bfi.b{32,64}", "and.b32 c, c, 255; and.b32 e, e, 255; $ d, a, b, c, e;", "T",
              {"T", "T", "count", "count"});
  list.custom("", "and.b32 b, b, 31; and.b32 c, c, 31; sub.s32 c, c, 16; fns.b32 d, a, b, c;", "b32",
              {"b32", "count", "count"});
  list.uniform("prmt.b32{,.f4e,.b4e,.rc8,.ecl,.ecr,.rc16}", 3);
  list.custom("{0x1a,0x80,0xca,0x96,0xfe}", "lop3.b32 d, a, b, c, $;", "b32", words(3, "b32"));
  list.custom("lop3.{and,or}.b32", "$ t|p, a, b, c, 0x80, k; selp.b32 d, t, 77, p;", "b32", words(3, "b32"));
  list.custom("{and,or,xor}.pred",
              "setp.lt.u32 q, a, b; $ p, q, k; not.pred q, q; " + std::string(both_predicates), "b32",
              {"b32", "b32"});
  list.custom("", "mov.b64 d, {a, b};", "b64", {"b32", "b32"});
  list.custom("", "mov.b64 d, {a, b, c, e};", "b64", words(4, "b16"));
  list.custom("{t,u}", "mov.b32 {t, u}, a; mov.b16 d, $;", "b16", {"b32"});
}

void add_floats(form_list& list) {
  list.uniform("{add,sub,mul}.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 2);
  list.uniform("{add,sub,mul}{,.ftz}.sat.f32", 2);
  list.uniform("fma.{rn,rz,rm,rp}{.f32,.ftz.f32,.sat.f32,.f64}", 3);
  list.uniform("mad.rn.f{32,64}", 3);
  list.uniform("div.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 2);
  list.uniform("{rcp,sqrt}.{rn,rz,rm,rp}{.f32,.ftz.f32,.f64}", 1);
  list.uniform("{abs,neg}.{f32,ftz.f32,f64,f16,ftz.f16,f16x2,bf16,bf16x2}", 1);
  list.uniform("copysign.f{32,64}", 2);
  list.uniform("{min,max}{,.NaN,.xorsign.abs,.NaN.xorsign.abs}.{f32,ftz.f32,f16,ftz.f16x2,bf16,bf16x2}", 2);
  list.uniform("{min,max}.f64", 2);
  list.uniform("{add,sub,mul}.rn.{f16,ftz.f16,sat.f16,f16x2,ftz.sat.f16x2,bf16,bf16x2}", 2);
  list.uniform("fma.rn.{f16,ftz.f16,sat.f16,relu.f16,f16x2,ftz.relu.f16x2,bf16,relu.bf16,bf16x2}", 3);

  list.uniform("rcp.approx{,.ftz}.f32", 1, {1});
  list.uniform("sqrt.approx{,.ftz}.f32", 1, {0, 0x1p-23});
  list.uniform("rsqrt.approx{,.ftz}.f32", 1, {0, std::exp2(-22.9)});
  list.uniform("div.{approx,full}{,.ftz}.f32", 2, {2});
  list.uniform("ex2.approx{,.ftz}.f32", 1, {2});
  list.uniform("lg2.approx{,.ftz}.f32", 1, {0, 0x1p-22, 0x1p-22});
  list.uniform("{sin,cos}.approx{,.ftz}.f32", 1, {0, 0, std::exp2(-20.5), 2 * M_PI});
  list.uniform("tanh.approx.f32", 1, {0, 0x1p-11});
  list.uniform("tanh.approx.f16{,x2}", 1, {0, 0, std::exp2(-10.987)});
  list.uniform("tanh.approx.bf16{,x2}", 1, {0, 0, 0x1p-8});
  list.uniform("ex2.approx.f16{,x2}", 1, {0, std::exp2(-9.9)});
  list.uniform("ex2.approx.ftz.bf16{,x2}", 1, {0, 0x1p-7});
  // The manual gives these no bound. The first two have 20 bits.
  list.uniform("{rcp,rsqrt}.approx.ftz.f64", 1, {0, 0x1p-19});
  list.uniform("rsqrt.approx.f64", 1, {2});
}

void add_conversions(form_list& list) {
  const std::string integers = "{u8,s8,u16,s16,u32,s32,u64,s64}";
  list.typed("cvt." + integers + "." + integers, "S", {"T"});
  list.typed("cvt.sat.{u8,s8}.{u16,s16,u32,s32,u64,s64}", "S", {"T"});
  list.typed("cvt.sat.{u16,s16}.{u32,s32,u64,s64}", "S", {"T"});
  list.typed("cvt.sat.{u32.s32,s32.u32,u64.s64,s64.u64,u32.s64,s32.s64,u32.u64,u64.s32}", "S", {"T"});
  list.typed("cvt.{rn,rz,rm,rp}.{f16,bf16,f32,f64}.{u16,s16,u32,s32,u64,s64}", "S", {"T"});
  list.typed("cvt.rn.{f16,f32,f64}.{u8,s8}", "S", {"T"});
  list.typed("cvt.rn.sat.f32.s32", "S", {"T"});
  list.typed("cvt.{rni,rzi,rmi,rpi}.{u16,s16,u32,s32,u64,s64}.{f16,bf16,f32,f64}", "S", {"T"});
  list.typed("cvt.rzi.{u8,s8}.{f16,f32,f64}", "S", {"T"});
  list.typed("cvt.{rmi,rpi}.ftz.{s32,u64}.f32", "S", {"T"});
  list.uniform("cvt.{rni,rzi,rmi,rpi}.{f16.f16,bf16.bf16,f32.f32,ftz.f32.f32,f64.f64}", 1);
  list.uniform("cvt.{sat.f16.f16,sat.f32.f32,ftz.f32.f32,ftz.sat.f32.f32,sat.f64.f64}", 1);
  list.typed("cvt.{f32.f16,f32.bf16,ftz.f32.bf16,f64.f16,f64.bf16,f64.f32,ftz.f64.f32,sat.f32.f16}", "S",
             {"T"});
  list.typed(
      "cvt.{rn,rz,rm,rp}.{f16.f32,ftz.f16.f32,bf16.f32,f16.f64,bf16.f64,f32.f64,ftz.f32.f64,f16.bf16,bf16."
      "f16}",
      "S", {"T"});
  list.typed("cvt.{rn,rz}{.relu,.satfinite,.relu.satfinite}.{f16,bf16}.f32", "S", {"T"});
  list.typed("cvt.{rn,rz}{,.relu,.satfinite}.{f16x2,bf16x2}.f32", "S", {"T", "T"});
  list.typed("cvt.{rna,rna.satfinite,rn,rz,rn.relu}.tf32.f32", "S", {"T"});
  list.typed("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f32", "S", {"T", "T"});
  list.typed("cvt.rn.satfinite{,.relu}.{e4m3x2,e5m2x2}.f16x2", "S", {"T"});
  list.typed("cvt.rn{,.relu}.f16x2.{e4m3x2,e5m2x2}", "S", {"T"});
  list.typed("cvt.pack.sat.{u16,s16}.s32", "b32", {"s32", "s32"});
  list.typed("cvt.pack.sat.{u8,s8,u4,s4,u2,s2}.s32.b32", "b32", {"s32", "s32", "b32"});
}

void add_comparisons(form_list& list) {
  const std::string of_floats = "{eq,ne,lt,le,gt,ge,equ,neu,ltu,leu,gtu,geu,num,nan}";
  const std::string pair = std::string("$ p|q, a, b; ") + both_predicates;
  list.custom("setp.{eq,ne,lt,le,gt,ge}.{u,s}{16,32,64}", pair, "b32", {"T", "T"});
  list.custom("setp.{lo,ls,hi,hs}.u32", pair, "b32", {"T", "T"});
  list.custom("setp." + of_floats + ".{f32,f64,f16x2}", pair, "b32", {"T", "T"});
  list.custom("setp.{lt,equ}.{ftz.f32,ftz.f16x2,bf16x2}", pair, "b32", {"T", "T"});
  list.custom("setp.{lt,geu}.{f16,bf16}", "$ p, a, b; selp.b32 d, 1, 0, p;", "b32", {"T", "T"});
  list.custom("setp.lt.{and,or,xor}.{s32,f32,f16x2}", std::string("$ p|q, a, b, !k; ") + both_predicates,
              "b32", {"T", "T"});
  list.typed("set.le.{u32,s32,f32,f16,bf16}.{s16,u32,s64,f32,f64}", "S", {"T", "T"});
  list.typed("set.{gt,neu}.{f16.f16,u16.f16,u32.f16,s32.bf16,f16x2.f16x2,u32.f16x2,bf16x2.bf16x2}", "S",
             {"T", "T"});
  list.custom("set.lt.{and,or,xor}.u32.f32", "$ d, a, b, k;", "S", {"T", "T"});
  list.custom("selp.{b16,b32,b64,f32,f64}", "$ d, a, b, k;", "T", {"T", "T"});
  list.typed("slct.{b32.s32,b64.s32,b32.f32,ftz.b16.f32}", "S", {"S", "S", "T"});
  list.custom("testp.{finite,infinite,number,notanumber,normal,subnormal}.f{32,64}",
              "$ p, a; selp.b32 d, 1, 0, p;", "b32", {"T"});
}

void add_collectives(form_list& list) {
  list.custom("shfl.sync.{up,down,bfly,idx}.b32",
              "and.b32 c, c, 0x1f1f; $ t|p, a, b, c, -1; not.b32 u, t; selp.b32 d, t, u, p;", "T",
              {"T", "count", "T"});
  // Lanes meet in fours, so that unanimous votes and equal values happen.
  const std::string fours = "mov.b32 u, %laneid; and.b32 u, u, 28; shl.b32 u, 15, u; ";
  list.custom("vote.sync.{all,any,uni}.pred", fours + "$ p, !k, u; selp.b32 d, 1, 0, p;", "b32", {"b32"});
  list.custom("vote.sync.ballot.b32", fours + "$ d, k, u;", "b32", {"b32"});
  list.custom("match.any.sync.b{32,64}", "$ d, a, -1;", "b32", {"T", "T"});
  list.custom("match.all.sync.b{32,64}", fours + "$ t|p, a, u; selp.b32 d, t, 3, p; add.u32 d, d, t;", "b32",
              {"T", "T"});
  list.custom("redux.sync.{add.u32,add.s32,min.u32,min.s32,max.u32,max.s32,and.b32,or.b32,xor.b32}",
              fours + "$ d, b, u;", "T", {"T", "T"});
  list.custom("", "elect.sync t|p, -1; selp.b32 u, 64, 0, p; or.b32 d, t, u;", "b32", {"b32"});
}

void add_memory(form_list& list) {
  for (const std::string& space : expand("{global,shared}")) {
    const auto atomic = [&](const std::string& operations, const std::string& bits,
                            const std::string& operands = "b") {
      const std::string word = space + ".b" + bits, place = "[" + space + "]";
      const std::string code = "st." + word + " " + place + ", a; atom." + space + ".$ t, " + place + ", " +
                               operands + "; ld.volatile." + word + " d, " + place + "; xor.b" + bits +
                               " t, t, a; xor.b" + bits + " d, d, t;";
      list.custom(operations, code, "T", words(operands == "b" ? 2 : 3, "T"));
    };
    atomic(
        "{add.u32,add.s32,min.u32,min.s32,max.u32,max.s32,inc.u32,dec.u32,and.b32,or.b32,xor.b32,exch.b32}",
        "32");
    atomic("{add.u64,min.u64,min.s64,max.u64,max.s64,and.b64,or.b64,xor.b64,exch.b64,add.f64}", "64");
    atomic("add.{f32,noftz.f16x2,noftz.bf16x2}", "32");
    atomic("add.noftz.{f16,bf16}", "16");
    for (const std::string& bits : expand("{16,32,64}")) atomic("cas.b" + bits, bits, "b, c");
    list.custom("ld." + space + ".{u8,s8,u16,s16,u32,s32}",
                "st." + space + ".b64 [" + space + "], a; $ d, [" + space + "+4];", "b64", {"b64"});
  }
  list.custom("red.global.{add,min,max}.noftz.v2.{f16,bf16}",
              "st.global.v2.b16 [global], {a, c}; $ [global], {b, e}; ld.volatile.global.b32 d, [global];",
              "b32", words(4, "T"));
  list.custom(
      "atom.global.add.v2.f32",
      "st.global.v2.b32 [global], {a, c}; $ {a, c}, [global], {b, e}; ld.volatile.global.b64 d, [global];",
      "b64", words(4, "T"));
  list.custom(
      "{b,k}",
      "st.global.b64 [global], a; st.shared.b64 [shared], -1; rem.u32 b, b, 9; membar.gl; "
      "cp.async.ca.shared.global [shared], [global], 8, $; cp.async.wait_all; ld.shared.b64 d, [shared];",
      "b64", {"b64", "count"});
  const std::string bulk =
      "fence.proxy.async; cp.reduce.async.bulk.global.shared::cta.bulk_group.$ [global], [shared], 16; "
      "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0; ";
  for (const auto& [operations, bits] :
       {std::pair<std::string, std::string>{"{add.u32,min.s32,inc.u32,xor.b32,add.f32}", "32"},
        {"{add.u64,max.s64,add.f64}", "64"},
        {"{add.noftz.f16,min.f16,max.bf16}", "16"}}) {
    list.custom(operations,
                "st.global.b" + bits + " [global], a; st.shared.b" + bits + " [shared], b; " + bulk +
                    "ld.volatile.global.b" + bits + " d, [global];",
                "T", {"T", "T"});
  }
}

}  // namespace

std::vector<form> all_forms() {
  form_list list;
  for (const auto add :
       {add_integers, add_bits, add_floats, add_conversions, add_comparisons, add_collectives, add_memory})
    add(list);
  return list.forms;
}

}  // namespace oracle
