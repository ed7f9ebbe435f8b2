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

// LENGTH is lengthCodes.of. It adds the extra bits to R14 and their count to R15, and stores and counts the symbol.
// It changes the length, AX and R11.
#define LENGTH(length, codes, symbol, counts) \
	LEAQ    codes(SB), R11             \
	LZCNTL  length, AX                 \
	ADDL    $const_smallLength, AX     \
	CMPL    length, $const_smallLength \
	CMOVLCS length, AX                 \
	MOVWLZX (R11)(AX*2), AX            \
	BZHIL   AX, length, length         \
	SHLXQ   AX, R14, R14               \
	ORQ     length, R14                \
	ADDL    AX, R15                    \
	SHRL    $8, AX                     \
	MOVB    AX, symbol(R8)             \
	INCL    (Matcher_Counts+counts)(R9)(AX*4)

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
	SHRQ $const_patience, AX
	ADDQ Matcher_step(R9), BX
	ADDQ AX, BX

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
	MOVQ DI, AX
	ADDQ DX, DI

copy:
	VMOVDQU (SI)(R14*1), Y0
	VMOVDQU Y0, (AX)
	ADDQ    $32, R14
	ADDQ    $32, AX
	CMPQ    AX, DI
	JCS     copy

	// This is SymbolCounts.Set, of DX literals.
	LEAL    const_repeatCodes(R13), R14
	MOVL    R13, AX
	XORL    Matcher_previous(R9), AX
	MOVQ    R13, Matcher_previous(R9)
	CMPL    DX, $1
	ADCL    $0, AX
	MOVL    $const_sameOffset, AX
	CMOVLEQ AX, R14
	LZCNTL  R14, R15
	XORL    $31, R15
	BZHIL   R15, R14, R14
	MOVB    R15, Sequence_Offset(R8)
	INCL    (Matcher_Counts+SymbolCounts_Offsets)(R9)(R15*4)
	LEAQ    -const_shortestMatch(CX), BX
	SUBQ    R10, BX
	LENGTH(BX, ·matchCodes, Sequence_Length, SymbolCounts_Lengths)
	LENGTH(DX, ·literalCodes, Sequence_Literals, SymbolCounts_Literals)
	MOVQ    R14, Sequence_Extra(R8)
	MOVB    R15, Sequence_ExtraBits(R8)
	ADDQ    $Sequence__size, R8
	INCQ    Matcher_count(R9)
	MOVQ    $const_goldenRatio, R11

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
