//go:build !purego

#include "textflag.h"

// ABOVE sets a register to 0 unless the glance a sorts above b. AX has a bit for the first byte that differs.
#define ABOVE(a, b, above) \
	VPCMPEQB  a, b, Y4     \
	VPMINUB   a, b, Y5     \
	VPCMPEQB  a, Y5, Y5    \
	VPMOVMSKB Y4, AX       \
	VPMOVMSKB Y5, above    \
	NOTL      AX           \
	BLSIL     AX, AX       \
	ANDNL     AX, above, above

// SI is the data and R9 the last place to load from, R8 the offsets, BX the index, and CX the size up to 32.
TEXT ·countWithinAVX2(SB), NOSPLIT, $0-72
	MOVQ    data_base+0(FP), SI
	MOVQ    data_len+8(FP), R9
	SUBQ    $32, R9
	MOVQ    offsets_base+24(FP), R8
	MOVQ    offsets_len+32(FP), R10
	DECQ    R10
	MOVQ    low+48(FP), AX
	VMOVDQU (AX), Y1
	MOVQ    high+56(FP), AX
	VMOVDQU (AX), Y2
	LEAQ    ·glanceMasks(SB), R11
	MOVL    $32, R12
	XORL    BX, BX
	JMP     test

next:
	MOVL    (R8)(BX*4), AX
	MOVL    4(R8)(BX*4), CX
	CMPQ    AX, R9
	JGT     done
	SUBL    AX, CX
	CMPL    CX, R12
	CMOVLHI R12, CX
	SHLL    $6, CX
	VMOVDQU (SI)(AX*1), Y0
	VPAND   (R11)(CX*1), Y0, Y0
	VPOR    32(R11)(CX*1), Y0, Y0

	// Equal glances prove nothing of a long string. Then DI is 0 and CX is 1, which adds a carry.
	ABOVE(Y1, Y0, DX)
	MOVL  AX, DI
	ABOVE(Y0, Y2, R13)
	IMULQ AX, DI
	SHRL  $11, CX
	CMPQ  DI, CX
	ADCQ  R13, DX
	JNE   done
	INCQ  BX

test:
	CMPQ BX, R10
	JLT  next

done:
	MOVQ BX, count+64(FP)
	VZEROUPPER
	RET
