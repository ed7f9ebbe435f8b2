//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// ENTER is Matcher.enter. It changes AX and DX.
#define ENTER(position, earlier) \
	MOVQ  (SI)(position*1), AX       \
	ANDQ  Matcher_mask(R9), AX       \
	IMULQ R11, AX                    \
	SHRXQ R12, AX, DX                \
	SHRQ  $16, AX                    \
	ANDL  $-const_MatchWindow, AX    \
	MOVL  (R9)(DX*4), earlier        \
	XORL  AX, earlier                \
	ORL   position, AX               \
	MOVL  AX, (R9)(DX*4)

// This does what findMatchesGo does.
//
// SI src, DI the end of the literals, R8 that of the sequences, R9 m and its table, R11 the multiplier, R12 the shift,
// R13 the last offset, R14 the anchor, BX i, R10 the position, R15 the offset, CX the end.
TEXT ·findMatchesAVX2(SB), NOSPLIT, $24-80
	MOVQ m+0(FP), R9
	MOVQ sequences_base+8(FP), R8
	MOVQ literals_base+32(FP), DI
	MOVQ src_base+56(FP), SI
	MOVQ src_len+64(FP), AX
	SUBQ $32, AX
	MOVQ AX, lastLoad-8(SP)
	SUBQ $(const_matchMargin-32), AX
	MOVQ AX, limit-16(SP)
	MOVQ $const_goldenRatio, R11
	MOVQ Matcher_shift(R9), R12
	MOVQ Matcher_offset(R9), R13
	MOVQ Matcher_anchor(R9), R14
	MOVQ R14, BX
	CMPQ BX, $1
	ADCQ $0, BX
	JMP  test

skip:
	MOVQ BX, AX
	SUBQ R14, AX
	SHRQ $5, AX
	LEAQ 2(BX)(AX*1), BX

test:
	CMPQ BX, limit-16(SP)
	JGE  done

probe:
	LEAQ    1(BX), R10
	ENTER(BX, R15)
	ENTER(R10, CX)
	CMPL    R15, BX
	CMOVQCS BX, R10
	CMOVQCC CX, R15
	CMPL    R15, R10
	JCS     candidate
	MOVQ    R10, DX
	SUBQ    R13, DX
	MOVL    (SI)(DX*1), AX
	CMPL    AX, (SI)(R10*1)
	JNE     skip
	MOVL    $4, AX
	JMP     measure

candidate:
	MOVQ R15, DX
	MOVQ Matcher_least(R9), AX

	// DX has the earlier position, and AX the least length.
measure:
	MOVQ R10, R15
	SUBQ DX, R15
	ADDQ R10, AX
	MOVQ AX, leastEnd-24(SP)
	MOVQ R10, CX

forward:
	VMOVDQU   (SI)(CX*1), Y0
	VPCMPEQB  (SI)(DX*1), Y0, Y0
	VPMOVMSKB Y0, AX
	INCL      AX
	JNE       differs
	ADDQ      $32, CX
	ADDQ      $32, DX
	CMPQ      CX, lastLoad-8(SP)
	JLE       forward
	JMP       matched

differs:
	TZCNTL AX, AX
	ADDQ   AX, CX
	CMPQ   CX, leastEnd-24(SP)
	JLT    skip

matched:
	MOVQ R15, R13

backward:
	MOVQ    R10, DX
	SUBQ    R13, DX
	CMPQ    DX, $8
	JLT     emit
	MOVQ    -8(SI)(R10*1), AX
	XORQ    -8(SI)(DX*1), AX
	BSWAPQ  AX
	TZCNTQ  AX, AX
	SHRQ    $3, AX
	MOVQ    R10, DX
	SUBQ    R14, DX
	CMPQ    DX, AX
	CMOVQLT DX, AX
	SUBQ    AX, R10
	CMPQ    AX, $8
	JEQ     backward

emit:
	MOVQ R10, DX
	SUBQ R14, DX
	MOVL DX, Sequence_Literals(R8)
	MOVQ CX, AX
	SUBQ R10, AX
	MOVL AX, Sequence_Length(R8)
	MOVL R13, Sequence_Offset(R8)
	ADDQ $Sequence__size, R8
	INCQ Matcher_count(R9)
	MOVQ DI, AX
	ADDQ DX, DI

copy:
	VMOVDQU (SI)(R14*1), Y0
	VMOVDQU Y0, (AX)
	ADDQ    $32, R14
	ADDQ    $32, AX
	CMPQ    AX, DI
	JCS     copy

	MOVQ CX, R14
	MOVQ CX, BX
	CMPQ CX, limit-16(SP)
	JGE  done
	ADDQ $2, R10
	SUBQ $2, CX
	ENTER(R10, R15)
	ENTER(CX, R15)
	JMP  probe

done:
	SUBQ literals_base+32(FP), DI
	MOVQ DI, Matcher_written(R9)
	MOVQ R13, Matcher_offset(R9)
	MOVQ R14, Matcher_anchor(R9)
	VZEROUPPER
	RET
