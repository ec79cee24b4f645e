// Made by `make ptx` with nvcc V13.0.88.
// clang-format off
R"(
.version 8.0
.target sm_52
.address_size 64
.visible .entry customop_convert(
.param .align 8 .b8 customop_convert_param_0[48]
)
{
.reg .pred %p<122>;
.reg .b16 %rs<69>;
.reg .f32 %f<35>;
.reg .b32 %r<181>;
.reg .f64 %fd<47>;
.reg .b64 %rd<84>;
ld.param.v2.u32 {%r12, %r13}, [customop_convert_param_0+24];
ld.param.u64 %rd52, [customop_convert_param_0+40];
ld.param.u64 %rd51, [customop_convert_param_0+32];
ld.param.u64 %rd50, [customop_convert_param_0+16];
ld.param.u64 %rd49, [customop_convert_param_0+8];
ld.param.u64 %rd48, [customop_convert_param_0];
cvta.to.global.u64 %rd1, %rd48;
cvta.to.global.u64 %rd3, %rd49;
mov.b64 {%r3, %r178}, %rd51;
cvt.u16.u32 %rs1, %r3;
mov.b32 %f1, %r178;
mov.u32 %r14, %nctaid.x;
mov.u32 %r15, %ntid.x;
mul.wide.u32 %rd6, %r14, %r15;
mov.u32 %r16, %ctaid.x;
mul.wide.u32 %rd53, %r16, %r15;
mov.u32 %r17, %tid.x;
cvt.u64.u32 %rd54, %r17;
add.s64 %rd80, %rd53, %rd54;
setp.ge.s64 %p1, %rd80, %rd50;
@%p1 bra $L__BB0_117;
mov.b64 %rd9, {%r3, %r178};
mov.b32 %f2, %r3;
mov.b64 %fd1, %rd9;
mov.b64 %fd2, %rd52;
shl.b64 %rd79, %rd80, 1;
shl.b64 %rd11, %rd6, 1;
shl.b64 %rd55, %rd80, 4;
or.b64 %rd78, %rd55, 8;
shl.b64 %rd13, %rd6, 4;
shl.b64 %rd77, %rd80, 3;
shl.b64 %rd15, %rd6, 3;
shl.b64 %rd76, %rd80, 2;
shl.b64 %rd17, %rd6, 2;
$L__BB0_2:
.pragma "nounroll";
add.s64 %rd23, %rd3, %rd80;
add.s64 %rd24, %rd3, %rd79;
add.s64 %rd25, %rd3, %rd77;
add.s64 %rd26, %rd3, %rd76;
mov.u64 %rd83, 0;
mov.u16 %rs68, 0;
setp.gt.s32 %p2, %r13, 8;
@%p2 bra $L__BB0_26;
bra.uni $L__BB0_3;
$L__BB0_26:
setp.gt.s32 %p3, %r13, 12;
@%p3 bra $L__BB0_38;
bra.uni $L__BB0_27;
$L__BB0_38:
setp.gt.s32 %p4, %r13, 15;
@%p4 bra $L__BB0_44;
bra.uni $L__BB0_39;
$L__BB0_44:
setp.eq.s32 %p5, %r13, 16;
@%p5 bra $L__BB0_53;
setp.eq.s32 %p6, %r13, 17;
@%p6 bra $L__BB0_50;
setp.ne.s32 %p7, %r13, 18;
@%p7 bra $L__BB0_75;
setp.eq.s64 %p26, %rd49, 0;
mov.u16 %rs59, %rs1;
@%p26 bra $L__BB0_49;
ld.global.u8 %rs59, [%rd23];
$L__BB0_49:
cvt.u32.u16 %r19, %rs59;
and.b32 %r20, %r19, 127;
shl.b32 %r21, %r19, 21;
and.b32 %r22, %r21, 266338304;
add.s32 %r23, %r22, 939524096;
or.b32 %r24, %r20, 1124073472;
mov.b32 %f9, %r24;
add.f32 %f10, %f9, 0fC3000000;
setp.lt.u32 %p27, %r20, 4;
mov.b32 %r25, %f10;
xor.b32 %r26, %r23, %r25;
selp.b32 %r27, %r26, 0, %p27;
xor.b32 %r28, %r27, %r23;
or.b32 %r29, %r21, 2139095040;
and.b32 %r30, %r29, 2145386496;
setp.gt.u32 %p28, %r20, 123;
xor.b32 %r31, %r28, %r30;
selp.b32 %r32, %r31, 0, %p28;
xor.b32 %r33, %r32, %r28;
shl.b32 %r34, %r19, 24;
and.b32 %r35, %r34, -2147483648;
or.b32 %r36, %r33, %r35;
mov.b32 %f11, %r36;
cvt.f64.f32 %fd46, %f11;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_3:
setp.gt.s32 %p15, %r13, 4;
@%p15 bra $L__BB0_15;
setp.gt.s32 %p21, %r13, 2;
@%p21 bra $L__BB0_10;
setp.eq.s32 %p24, %r13, 1;
@%p24 bra $L__BB0_72;
setp.eq.s32 %p25, %r13, 2;
@%p25 bra $L__BB0_7;
bra.uni $L__BB0_75;
$L__BB0_7:
setp.eq.s64 %p47, %rd49, 0;
mov.u16 %rs66, %rs1;
@%p47 bra $L__BB0_9;
ld.global.u8 %rs66, [%rd23];
$L__BB0_9:
and.b16 %rs42, %rs66, 255;
cvt.rn.f64.u16 %fd46, %rs42;
cvt.u64.u16 %rd69, %rs66;
and.b64 %rd83, %rd69, 255;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_27:
setp.gt.s32 %p10, %r13, 10;
@%p10 bra $L__BB0_33;
setp.eq.s32 %p13, %r13, 9;
@%p13 bra $L__BB0_60;
setp.eq.s32 %p14, %r13, 10;
@%p14 bra $L__BB0_30;
bra.uni $L__BB0_75;
$L__BB0_30:
setp.eq.s64 %p39, %rd49, 0;
mov.f32 %f34, %f2;
@%p39 bra $L__BB0_32;
ld.global.f32 %f34, [%rd26];
$L__BB0_32:
cvt.f64.f32 %fd46, %f34;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_15:
setp.gt.s32 %p16, %r13, 6;
@%p16 bra $L__BB0_21;
setp.eq.s32 %p19, %r13, 5;
@%p19 bra $L__BB0_66;
setp.eq.s32 %p20, %r13, 6;
@%p20 bra $L__BB0_18;
bra.uni $L__BB0_75;
$L__BB0_18:
setp.eq.s64 %p43, %rd49, 0;
mov.u32 %r180, %r3;
@%p43 bra $L__BB0_20;
ld.global.u32 %r180, [%rd26];
$L__BB0_20:
cvt.rn.f64.u32 %fd46, %r180;
cvt.u64.u32 %rd83, %r180;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_39:
setp.eq.s32 %p8, %r13, 13;
@%p8 bra $L__BB0_56;
setp.eq.s32 %p9, %r13, 15;
@%p9 bra $L__BB0_41;
bra.uni $L__BB0_75;
$L__BB0_41:
setp.eq.s64 %p33, %rd49, 0;
mov.u16 %rs62, %rs1;
@%p33 bra $L__BB0_43;
ld.global.u16 %rs62, [%rd24];
$L__BB0_43:
cvt.u32.u16 %r57, %rs62;
and.b32 %r58, %r57, 32767;
mul.wide.u16 %r59, %rs62, 8192;
and.b32 %r60, %r59, 268427264;
add.s32 %r61, %r60, 939524096;
or.b32 %r62, %r58, 1056964608;
mov.b32 %f16, %r62;
add.f32 %f17, %f16, 0fBF000000;
setp.lt.u32 %p34, %r58, 1024;
mov.b32 %r63, %f17;
xor.b32 %r64, %r61, %r63;
selp.b32 %r65, %r64, 0, %p34;
xor.b32 %r66, %r65, %r61;
or.b32 %r67, %r59, 2139095040;
setp.gt.u32 %p35, %r58, 31743;
xor.b32 %r68, %r66, %r67;
selp.b32 %r69, %r68, 0, %p35;
xor.b32 %r70, %r69, %r66;
shl.b32 %r71, %r57, 16;
and.b32 %r72, %r71, -2147483648;
or.b32 %r73, %r70, %r72;
mov.b32 %f18, %r73;
cvt.f64.f32 %fd46, %f18;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_10:
setp.eq.s32 %p22, %r13, 3;
@%p22 bra $L__BB0_69;
setp.eq.s32 %p23, %r13, 4;
@%p23 bra $L__BB0_12;
bra.uni $L__BB0_75;
$L__BB0_12:
setp.eq.s64 %p45, %rd49, 0;
mov.u16 %rs64, %rs1;
@%p45 bra $L__BB0_14;
ld.global.u16 %rs64, [%rd24];
$L__BB0_14:
cvt.rn.f64.u16 %fd46, %rs64;
cvt.u64.u16 %rd83, %rs64;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_33:
setp.eq.s32 %p11, %r13, 11;
@%p11 bra $L__BB0_58;
setp.eq.s32 %p12, %r13, 12;
@%p12 bra $L__BB0_35;
bra.uni $L__BB0_75;
$L__BB0_35:
setp.eq.s64 %p37, %rd49, 0;
mov.f32 %f32, %f2;
mov.f32 %f33, %f1;
@%p37 bra $L__BB0_37;
ld.global.f32 %f32, [%rd25];
ld.global.f32 %f33, [%rd25+4];
$L__BB0_37:
cvt.f64.f32 %fd46, %f32;
cvt.f64.f32 %fd45, %f33;
bra.uni $L__BB0_75;
$L__BB0_21:
setp.eq.s32 %p17, %r13, 7;
@%p17 bra $L__BB0_63;
setp.eq.s32 %p18, %r13, 8;
@%p18 bra $L__BB0_23;
bra.uni $L__BB0_75;
$L__BB0_23:
setp.eq.s64 %p41, %rd49, 0;
mov.u64 %rd83, %rd9;
@%p41 bra $L__BB0_25;
ld.global.u64 %rd83, [%rd25];
$L__BB0_25:
cvt.rn.f64.u64 %fd46, %rd83;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_53:
setp.eq.s64 %p32, %rd49, 0;
mov.u16 %rs61, %rs1;
@%p32 bra $L__BB0_55;
ld.global.u16 %rs61, [%rd24];
$L__BB0_55:
cvt.u32.u16 %r55, %rs61;
shl.b32 %r56, %r55, 16;
mov.b32 %f15, %r56;
cvt.f64.f32 %fd46, %f15;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_50:
setp.eq.s64 %p29, %rd49, 0;
mov.u16 %rs60, %rs1;
@%p29 bra $L__BB0_52;
ld.global.u8 %rs60, [%rd23];
$L__BB0_52:
cvt.u32.u16 %r37, %rs60;
and.b32 %r38, %r37, 127;
shl.b32 %r39, %r37, 20;
and.b32 %r40, %r39, 133169152;
add.s32 %r41, %r40, 1006632960;
or.b32 %r42, %r38, 1182793728;
mov.b32 %f12, %r42;
add.f32 %f13, %f12, 0fC6800000;
setp.lt.u32 %p30, %r38, 8;
mov.b32 %r43, %f13;
xor.b32 %r44, %r41, %r43;
selp.b32 %r45, %r44, 0, %p30;
xor.b32 %r46, %r45, %r41;
or.b32 %r47, %r39, 2139095040;
and.b32 %r48, %r47, 2146435072;
setp.eq.s32 %p31, %r38, 127;
xor.b32 %r49, %r46, %r48;
selp.b32 %r50, %r49, 0, %p31;
xor.b32 %r51, %r50, %r46;
shl.b32 %r52, %r37, 24;
and.b32 %r53, %r52, -2147483648;
or.b32 %r54, %r51, %r53;
mov.b32 %f14, %r54;
cvt.f64.f32 %fd46, %f14;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_72:
setp.eq.s64 %p48, %rd49, 0;
mov.u16 %rs67, %rs1;
@%p48 bra $L__BB0_74;
ld.global.u8 %rs67, [%rd23];
$L__BB0_74:
cvt.s16.s8 %rs44, %rs67;
cvt.rn.f64.s16 %fd46, %rs44;
cvt.u64.u16 %rd70, %rs67;
cvt.s64.s8 %rd83, %rd70;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_60:
setp.eq.s64 %p40, %rd49, 0;
mov.u64 %rd83, %rd9;
@%p40 bra $L__BB0_62;
ld.global.u64 %rd83, [%rd25];
$L__BB0_62:
cvt.rn.f64.s64 %fd46, %rd83;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_66:
setp.eq.s64 %p44, %rd49, 0;
mov.u16 %rs63, %rs1;
@%p44 bra $L__BB0_68;
ld.global.u16 %rs63, [%rd24];
$L__BB0_68:
cvt.rn.f64.s16 %fd46, %rs63;
cvt.s64.s16 %rd83, %rs63;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_56:
setp.eq.s64 %p36, %rd49, 0;
mov.f64 %fd45, %fd2;
mov.f64 %fd46, %fd1;
@%p36 bra $L__BB0_75;
add.s64 %rd63, %rd3, %rd78;
ld.global.f64 %fd46, [%rd63+-8];
ld.global.f64 %fd45, [%rd63];
bra.uni $L__BB0_75;
$L__BB0_69:
setp.eq.s64 %p46, %rd49, 0;
mov.u16 %rs65, %rs1;
@%p46 bra $L__BB0_71;
ld.global.u8 %rs65, [%rd23];
$L__BB0_71:
cvt.s16.s8 %rs40, %rs65;
cvt.rn.f64.s16 %fd46, %rs40;
cvt.u64.u16 %rd68, %rs65;
cvt.s64.s8 %rd83, %rd68;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
bra.uni $L__BB0_75;
$L__BB0_58:
setp.eq.s64 %p38, %rd49, 0;
mov.f64 %fd45, 0d0000000000000000;
mov.f64 %fd46, %fd1;
@%p38 bra $L__BB0_75;
ld.global.f64 %fd46, [%rd25];
bra.uni $L__BB0_75;
$L__BB0_63:
setp.eq.s64 %p42, %rd49, 0;
mov.u32 %r179, %r3;
@%p42 bra $L__BB0_65;
ld.global.u32 %r179, [%rd26];
$L__BB0_65:
cvt.rn.f64.s32 %fd46, %r179;
cvt.s64.s32 %rd83, %r179;
mov.u16 %rs68, 1;
mov.f64 %fd45, 0d0000000000000000;
$L__BB0_75:
add.s64 %rd39, %rd1, %rd80;
add.s64 %rd40, %rd1, %rd79;
add.s64 %rd41, %rd1, %rd77;
add.s64 %rd42, %rd1, %rd76;
setp.gt.s32 %p49, %r12, 8;
@%p49 bra $L__BB0_91;
bra.uni $L__BB0_76;
$L__BB0_91:
setp.gt.s32 %p50, %r12, 12;
@%p50 bra $L__BB0_99;
bra.uni $L__BB0_92;
$L__BB0_99:
setp.gt.s32 %p51, %r12, 15;
@%p51 bra $L__BB0_103;
bra.uni $L__BB0_100;
$L__BB0_103:
setp.eq.s32 %p52, %r12, 16;
@%p52 bra $L__BB0_108;
setp.eq.s32 %p53, %r12, 17;
@%p53 bra $L__BB0_107;
setp.ne.s32 %p54, %r12, 18;
@%p54 bra $L__BB0_116;
cvt.rn.f32.f64 %f19, %fd46;
cvt.f64.f32 %fd41, %f19;
setp.ne.f64 %p73, %fd46, %fd41;
setp.lt.f64 %p74, %fd46, %fd41;
setp.gt.f64 %p75, %fd46, 0d0000000000000000;
xor.pred %p76, %p75, %p74;
not.pred %p77, %p76;
and.pred %p78, %p73, %p77;
mov.b32 %r74, %f19;
selp.u32 %r75, 1, 0, %p78;
sub.s32 %r76, %r74, %r75;
selp.u32 %r77, 1, 0, %p73;
and.b32 %r78, %r76, 2147483647;
or.b32 %r79, %r78, %r77;
shr.u32 %r80, %r76, 21;
and.b32 %r81, %r80, 1;
setp.gt.u32 %p79, %r79, 2139095040;
add.s32 %r82, %r81, %r79;
add.s32 %r83, %r82, -938475521;
shr.u32 %r84, %r83, 21;
mov.b32 %f20, %r79;
add.f32 %f21, %f20, 0f43000000;
setp.lt.u32 %p80, %r79, 947912704;
mov.b32 %r85, %f21;
add.s32 %r86, %r85, -1124073472;
xor.b32 %r87, %r86, %r84;
selp.b32 %r88, %r87, 0, %p80;
xor.b32 %r89, %r88, %r84;
setp.eq.s32 %p81, %r79, 2139095040;
setp.gt.u32 %p82, %r89, 123;
selp.b32 %r90, 124, 123, %p81;
xor.b32 %r91, %r89, %r90;
selp.b32 %r92, %r91, 0, %p82;
xor.b32 %r93, %r92, %r89;
xor.b32 %r94, %r93, 127;
selp.b32 %r95, %r94, 0, %p79;
xor.b32 %r96, %r95, %r93;
shr.u32 %r97, %r76, 24;
and.b32 %r98, %r97, 128;
or.b32 %r99, %r96, %r98;
st.global.u8 [%rd39], %r99;
bra.uni $L__BB0_116;
$L__BB0_76:
setp.gt.s32 %p62, %r12, 4;
@%p62 bra $L__BB0_84;
setp.gt.s32 %p68, %r12, 2;
@%p68 bra $L__BB0_81;
setp.eq.s32 %p71, %r12, 1;
@%p71 bra $L__BB0_115;
setp.eq.s32 %p72, %r12, 2;
@%p72 bra $L__BB0_80;
bra.uni $L__BB0_116;
$L__BB0_80:
cvt.rzi.s32.f64 %r174, %fd46;
cvt.u16.u32 %rs54, %r174;
cvt.u16.u64 %rs55, %rd83;
setp.eq.s16 %p115, %rs68, 0;
selp.b16 %rs56, %rs54, %rs55, %p115;
st.global.u8 [%rd39], %rs56;
bra.uni $L__BB0_116;
$L__BB0_92:
setp.gt.s32 %p57, %r12, 10;
@%p57 bra $L__BB0_96;
setp.eq.s32 %p60, %r12, 9;
@%p60 bra $L__BB0_111;
setp.eq.s32 %p61, %r12, 10;
@%p61 bra $L__BB0_95;
bra.uni $L__BB0_116;
$L__BB0_95:
cvt.rn.f32.f64 %f31, %fd46;
st.global.f32 [%rd42], %f31;
bra.uni $L__BB0_116;
$L__BB0_84:
setp.gt.s32 %p63, %r12, 6;
@%p63 bra $L__BB0_88;
setp.eq.s32 %p66, %r12, 5;
@%p66 bra $L__BB0_113;
setp.eq.s32 %p67, %r12, 6;
@%p67 bra $L__BB0_87;
bra.uni $L__BB0_116;
$L__BB0_87:
cvt.rzi.u32.f64 %r168, %fd46;
cvt.u32.u64 %r169, %rd83;
setp.eq.s16 %p111, %rs68, 0;
selp.b32 %r170, %r168, %r169, %p111;
st.global.u32 [%rd42], %r170;
bra.uni $L__BB0_116;
$L__BB0_100:
setp.eq.s32 %p55, %r12, 13;
@%p55 bra $L__BB0_109;
setp.eq.s32 %p56, %r12, 15;
@%p56 bra $L__BB0_102;
bra.uni $L__BB0_116;
$L__BB0_102:
cvt.rn.f32.f64 %f26, %fd46;
cvt.f64.f32 %fd44, %f26;
setp.ne.f64 %p99, %fd46, %fd44;
setp.lt.f64 %p100, %fd46, %fd44;
setp.gt.f64 %p101, %fd46, 0d0000000000000000;
xor.pred %p102, %p101, %p100;
not.pred %p103, %p102;
and.pred %p104, %p99, %p103;
mov.b32 %r140, %f26;
selp.u32 %r141, 1, 0, %p104;
sub.s32 %r142, %r140, %r141;
selp.u32 %r143, 1, 0, %p99;
and.b32 %r144, %r142, 2147483647;
or.b32 %r145, %r144, %r143;
shr.u32 %r146, %r142, 13;
and.b32 %r147, %r146, 1;
setp.gt.u32 %p105, %r145, 2139095040;
add.s32 %r148, %r147, %r145;
add.s32 %r149, %r148, -939520001;
shr.u32 %r150, %r149, 13;
mov.b32 %f27, %r145;
add.f32 %f28, %f27, 0f3F000000;
setp.lt.u32 %p106, %r145, 947912704;
mov.b32 %r151, %f28;
add.s32 %r152, %r151, -1056964608;
xor.b32 %r153, %r152, %r150;
selp.b32 %r154, %r153, 0, %p106;
xor.b32 %r155, %r154, %r150;
setp.gt.u32 %p107, %r155, 31743;
xor.b32 %r156, %r155, 31744;
selp.b32 %r157, %r156, 0, %p107;
xor.b32 %r158, %r157, %r155;
xor.b32 %r159, %r158, 32767;
selp.b32 %r160, %r159, 0, %p105;
xor.b32 %r161, %r160, %r158;
shr.u32 %r162, %r142, 16;
and.b32 %r163, %r162, 32768;
or.b32 %r164, %r161, %r163;
st.global.u16 [%rd40], %r164;
bra.uni $L__BB0_116;
$L__BB0_81:
setp.eq.s32 %p69, %r12, 3;
@%p69 bra $L__BB0_114;
setp.eq.s32 %p70, %r12, 4;
@%p70 bra $L__BB0_83;
bra.uni $L__BB0_116;
$L__BB0_83:
cvt.rzi.s32.f64 %r172, %fd46;
cvt.u16.u32 %rs48, %r172;
cvt.u16.u64 %rs49, %rd83;
setp.eq.s16 %p113, %rs68, 0;
selp.b16 %rs50, %rs48, %rs49, %p113;
st.global.u16 [%rd40], %rs50;
bra.uni $L__BB0_116;
$L__BB0_96:
setp.eq.s32 %p58, %r12, 11;
@%p58 bra $L__BB0_110;
setp.eq.s32 %p59, %r12, 12;
@%p59 bra $L__BB0_98;
bra.uni $L__BB0_116;
$L__BB0_98:
cvt.rn.f32.f64 %f29, %fd46;
st.global.f32 [%rd41], %f29;
cvt.rn.f32.f64 %f30, %fd45;
st.global.f32 [%rd41+4], %f30;
bra.uni $L__BB0_116;
$L__BB0_88:
setp.eq.s32 %p64, %r12, 7;
@%p64 bra $L__BB0_112;
setp.eq.s32 %p65, %r12, 8;
@%p65 bra $L__BB0_90;
bra.uni $L__BB0_116;
$L__BB0_90:
cvt.rzi.u64.f64 %rd74, %fd46;
setp.eq.s16 %p109, %rs68, 0;
selp.b64 %rd75, %rd74, %rd83, %p109;
st.global.u64 [%rd41], %rd75;
bra.uni $L__BB0_116;
$L__BB0_108:
cvt.rn.f32.f64 %f25, %fd46;
cvt.f64.f32 %fd43, %f25;
setp.ne.f64 %p92, %fd46, %fd43;
setp.lt.f64 %p93, %fd46, %fd43;
setp.gt.f64 %p94, %fd46, 0d0000000000000000;
xor.pred %p95, %p94, %p93;
not.pred %p96, %p95;
and.pred %p97, %p92, %p96;
mov.b32 %r125, %f25;
selp.u32 %r126, 1, 0, %p97;
sub.s32 %r127, %r125, %r126;
selp.u32 %r128, 1, 0, %p92;
or.b32 %r129, %r127, %r128;
and.b32 %r130, %r129, 2147483647;
shr.u32 %r131, %r127, 16;
and.b32 %r132, %r131, 1;
setp.gt.u32 %p98, %r130, 2139095040;
or.b32 %r133, %r127, 2147418112;
add.s32 %r134, %r129, %r132;
add.s32 %r135, %r134, 32767;
xor.b32 %r136, %r135, %r133;
selp.b32 %r137, %r136, 0, %p98;
xor.b32 %r138, %r137, %r135;
shr.u32 %r139, %r138, 16;
st.global.u16 [%rd40], %r139;
bra.uni $L__BB0_116;
$L__BB0_107:
cvt.rn.f32.f64 %f22, %fd46;
cvt.f64.f32 %fd42, %f22;
setp.ne.f64 %p83, %fd46, %fd42;
setp.lt.f64 %p84, %fd46, %fd42;
setp.gt.f64 %p85, %fd46, 0d0000000000000000;
xor.pred %p86, %p85, %p84;
not.pred %p87, %p86;
and.pred %p88, %p83, %p87;
mov.b32 %r100, %f22;
selp.u32 %r101, 1, 0, %p88;
sub.s32 %r102, %r100, %r101;
selp.u32 %r103, 1, 0, %p83;
and.b32 %r104, %r102, 2147483647;
or.b32 %r105, %r104, %r103;
shr.u32 %r106, %r102, 20;
and.b32 %r107, %r106, 1;
setp.gt.u32 %p89, %r105, 2139095040;
add.s32 %r108, %r107, %r105;
add.s32 %r109, %r108, -1006108673;
shr.u32 %r110, %r109, 20;
mov.b32 %f23, %r105;
add.f32 %f24, %f23, 0f46800000;
setp.lt.u32 %p90, %r105, 1015021568;
mov.b32 %r111, %f24;
add.s32 %r112, %r111, -1182793728;
xor.b32 %r113, %r112, %r110;
selp.b32 %r114, %r113, 0, %p90;
xor.b32 %r115, %r114, %r110;
setp.gt.u32 %p91, %r115, 126;
xor.b32 %r116, %r115, 126;
selp.b32 %r117, %r116, 0, %p91;
xor.b32 %r118, %r117, %r115;
xor.b32 %r119, %r118, 127;
selp.b32 %r120, %r119, 0, %p89;
xor.b32 %r121, %r120, %r118;
shr.u32 %r122, %r102, 24;
and.b32 %r123, %r122, 128;
or.b32 %r124, %r121, %r123;
st.global.u8 [%rd39], %r124;
bra.uni $L__BB0_116;
$L__BB0_115:
setp.neu.f64 %p116, %fd46, 0d0000000000000000;
setp.neu.f64 %p117, %fd45, 0d0000000000000000;
or.pred %p118, %p117, %p116;
setp.ne.s64 %p119, %rd83, 0;
setp.eq.s16 %p120, %rs68, 0;
selp.u32 %r175, -1, 0, %p118;
selp.u32 %r176, -1, 0, %p119;
selp.b32 %r177, %r175, %r176, %p120;
cvt.u16.u32 %rs57, %r177;
and.b16 %rs58, %rs57, 1;
st.global.u8 [%rd39], %rs58;
bra.uni $L__BB0_116;
$L__BB0_111:
cvt.rzi.s64.f64 %rd72, %fd46;
setp.eq.s16 %p108, %rs68, 0;
selp.b64 %rd73, %rd72, %rd83, %p108;
st.global.u64 [%rd41], %rd73;
bra.uni $L__BB0_116;
$L__BB0_113:
cvt.rzi.s32.f64 %r171, %fd46;
cvt.u16.u32 %rs45, %r171;
cvt.u16.u64 %rs46, %rd83;
setp.eq.s16 %p112, %rs68, 0;
selp.b16 %rs47, %rs45, %rs46, %p112;
st.global.u16 [%rd40], %rs47;
bra.uni $L__BB0_116;
$L__BB0_109:
add.s64 %rd71, %rd1, %rd78;
st.global.f64 [%rd71+-8], %fd46;
st.global.f64 [%rd71], %fd45;
bra.uni $L__BB0_116;
$L__BB0_114:
cvt.rzi.s32.f64 %r173, %fd46;
cvt.u16.u32 %rs51, %r173;
cvt.u16.u64 %rs52, %rd83;
setp.eq.s16 %p114, %rs68, 0;
selp.b16 %rs53, %rs51, %rs52, %p114;
st.global.u8 [%rd39], %rs53;
bra.uni $L__BB0_116;
$L__BB0_110:
st.global.f64 [%rd41], %fd46;
bra.uni $L__BB0_116;
$L__BB0_112:
cvt.rzi.s32.f64 %r165, %fd46;
cvt.u32.u64 %r166, %rd83;
setp.eq.s16 %p110, %rs68, 0;
selp.b32 %r167, %r165, %r166, %p110;
st.global.u32 [%rd42], %r167;
$L__BB0_116:
add.s64 %rd80, %rd80, %rd6;
add.s64 %rd79, %rd79, %rd11;
add.s64 %rd78, %rd78, %rd13;
add.s64 %rd77, %rd77, %rd15;
add.s64 %rd76, %rd76, %rd17;
setp.lt.s64 %p121, %rd80, %rd50;
@%p121 bra $L__BB0_2;
$L__BB0_117:
ret;
}
)"
