//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each function does what its twin in dictionary.go does. In all, DI is the probe.

// LOOK_UP_START sets R8 to the slots of the dictionary in AX, R9 to its multiplier and R10 to its shift.
// BX is the index, and DX counts the misses.
#define LOOK_UP_START \
	MOVQ Dictionary_table(AX), R8      \
	MOVQ Dictionary_multiplier(AX), R9 \
	MOVQ Dictionary_shift(AX), R10     \
	XORL BX, BX                        \
	XORL DX, DX

// It leaves the entries alone, as only strings need them.
TEXT ·lookUp32(SB), NOSPLIT, $0-72
	MOVQ d+0(FP), AX
	MOVQ p+8(FP), DI
	MOVQ numbers_base+16(FP), R11
	MOVQ numbers_len+24(FP), CX
	MOVQ keys_base+40(FP), SI
	LOOK_UP_START
	PCALIGN $64

loop:
	MOVL  (SI)(BX*4), R12
	MOVQ  R12, AX
	IMULQ R9, AX
	SHRXQ R10, AX, AX
	MOVQ  (R8)(AX*8), R13
	MOVB  BX, probe_missed(DI)(DX*1)
	XORL  R13, R12
	NEGL  R12
	ADCQ  $0, DX
	SHRQ  $32, R13
	DECL  R13
	MOVL  R13, (R11)(BX*4)
	INCQ  BX
	CMPQ  BX, CX
	JLT   loop
	MOVQ  DX, misses+64(FP)
	RET

TEXT ·lookUp64(SB), NOSPLIT, $0-72
	MOVQ d+0(FP), AX
	MOVQ p+8(FP), DI
	MOVQ numbers_base+16(FP), R11
	MOVQ numbers_len+24(FP), CX
	MOVQ keys_base+40(FP), SI
	LOOK_UP_START
	PCALIGN $64

loop:
	MOVQ  (SI)(BX*8), R12
	MOVQ  R12, AX
	IMULQ R9, AX
	SHRXQ R10, AX, AX
	ADDQ  AX, AX
	MOVQ  8(R8)(AX*8), R13
	MOVB  BX, probe_missed(DI)(DX*1)
	XORQ  (R8)(AX*8), R12
	NEGQ  R12
	ADCQ  $0, DX
	MOVQ  R13, probe_entries(DI)(BX*8)
	DECL  R13
	MOVL  R13, (R11)(BX*4)
	INCQ  BX
	CMPQ  BX, CX
	JLT   loop
	MOVQ  DX, misses+64(FP)
	RET

TEXT ·shortKeysBMI(SB), NOSPLIT, $0-64
	MOVQ p+0(FP), DI
	MOVQ data_base+8(FP), SI
	MOVQ offsets_base+32(FP), R8
	MOVQ offsets_len+40(FP), CX
	DECQ CX
	XORL BX, BX
	XORL DX, DX
	MOVL $const_shortString, R11
	MOVL (R8), R12
	PCALIGN $64

loop:
	MOVL  (R8)(BX*4), AX
	MOVL  4(R8)(BX*4), R9
	SUBL  AX, R9
	MOVB  BX, probe_long(DI)(DX*1)
	CMPL  R11, R9
	CMOVLCS R12, AX // the start of a long string would only be a cache miss
	ADCQ  $0, DX
	LEAL  (R9*8), R10
	BZHIQ R10, (SI)(AX*1), AX
	SHLQ  $56, R9
	ORQ   R9, AX
	MOVQ  AX, probe_keys(DI)(BX*8)
	INCQ  BX
	CMPQ  BX, CX
	JLT   loop
	MOVQ  DX, count+56(FP)
	RET

// STRING sets BX to the index at R8, AX to where that string starts in the data, and CX to its size.
#define STRING \
	MOVBLZX (R8), BX        \
	MOVL    (R10)(BX*4), AX \
	MOVL    4(R10)(BX*4), CX \
	SUBL    AX, CX

#define ABSORB(at, lane, seed) \
	VPXOR   at(SI), lane, lane \
	VAESENC seed, lane, lane   \
	VAESENC seed, lane, lane

#define ABSORB_LAST(at, lane, seed) \
	VMOVDQU at(SI), X4         \
	VPAND   at(DX), X4, X4     \
	VPXOR   X4, lane, lane     \
	VAESENC seed, lane, lane   \
	VAESENC seed, lane, lane

// It takes 64 bytes at a time in four lanes, and masks the last ones, so that most strings take the same branches.
// It starts loading the slot of each key, which then arrives while the others are hashed.
//
// R8 is in the list and R9 its end, R10 the offsets, R11 the data, R12 the last place to load from, SI the bytes.
TEXT ·hashKeysAES(SB), NOSPLIT, $64-88
	MOVQ    p+0(FP), DI
	MOVQ    long_base+8(FP), R8
	MOVQ    long_len+16(FP), R9
	ADDQ    R8, R9
	MOVQ    data_base+32(FP), R11
	MOVQ    data_len+40(FP), R12
	LEAQ    -64(R11)(R12*1), R12
	MOVQ    offsets_base+56(FP), R10
	MOVQ    d+80(FP), R14
	VMOVDQU ·laneSeeds+0(SB), X8
	VMOVDQU ·laneSeeds+16(SB), X9
	VMOVDQU ·laneSeeds+32(SB), X10
	VMOVDQU ·laneSeeds+48(SB), X11
	JMP     test

next:
	STRING
	LEAQ       (R11)(AX*1), SI
	PREFETCHT0 1024(SI)
	MOVQ       CX, R13
	VMOVDQA    X8, X0
	VMOVDQA    X9, X1
	VMOVDQA    X10, X2
	VMOVDQA    X11, X3
	CMPQ       CX, $64
	JLE        last

whole:
	ABSORB(0, X0, X9)
	ABSORB(16, X1, X10)
	ABSORB(32, X2, X11)
	ABSORB(48, X3, X8)
	ADDQ       $64, SI
	PREFETCHT0 1024(SI)
	SUBQ       $64, CX
	CMPQ       CX, $64
	JGT        whole

last:
	LEAQ ·prefixMasks+64(SB), DX
	SUBQ CX, DX
	CMPQ SI, R12
	JHI  nearEnd

masked:
	ABSORB_LAST(0, X0, X9)
	ABSORB_LAST(16, X1, X10)
	ABSORB_LAST(32, X2, X11)
	ABSORB_LAST(48, X3, X8)
	VAESENC X1, X0, X0
	VAESENC X3, X2, X2
	VAESENC X8, X0, X0
	VAESENC X2, X0, X0
	VAESENC X9, X0, X0
	VMOVQ   X0, AX
	SHRQ    $8, AX
	XORQ    R13, AX
	MOVL    $const_longestSize, CX
	CMPQ    R13, CX
	CMOVQLT R13, CX
	SHLQ    $56, CX
	ORQ     CX, AX
	MOVQ    AX, probe_keys(DI)(BX*8)
	INCQ    R8

	IMULQ      Dictionary_multiplier(R14), AX
	MOVQ       Dictionary_shift(R14), CX
	SHRXQ      CX, AX, AX
	SHLQ       $4, AX
	ADDQ       Dictionary_table(R14), AX
	PREFETCHT0 (AX)
	PREFETCHT0 48(AX)

test:
	CMPQ R8, R9
	JCS  next
	RET

nearEnd:
	MOVB -1(SI)(CX*1), AX
	MOVB AX, -1(SP)(CX*1)
	DECQ CX
	JNE  nearEnd
	MOVQ SP, SI
	JMP  masked

// R8 is in the list and R9 its end, R10 the offsets, SI the data and R11 the known bytes,
// R12 and R13 the last places in them at which a string may end, and AX and DX the places of the two strings.
TEXT ·countEqualAVX2(SB), NOSPLIT, $0-112
	MOVQ p+0(FP), DI
	MOVQ long_base+8(FP), R8
	MOVQ long_len+16(FP), R9
	ADDQ R8, R9
	MOVQ data_base+32(FP), SI
	MOVQ data_len+40(FP), R12
	SUBQ $64, R12
	MOVQ offsets_base+56(FP), R10
	MOVQ known_base+80(FP), R11
	MOVQ known_cap+96(FP), R13
	SUBQ $64, R13
	JMP  test

next:
	STRING
	MOVL (probe_entries+4)(DI)(BX*8), DX
	CMPQ CX, $const_longestSize
	JGE  done
	LEAQ (AX)(CX*1), BX
	CMPQ BX, R12
	JGT  done
	LEAQ (DX)(CX*1), BX
	CMPQ BX, R13
	JGT  done

compare:
	VMOVDQU   (SI)(AX*1), Y0
	VMOVDQU   32(SI)(AX*1), Y1
	VPCMPEQB  (R11)(DX*1), Y0, Y0
	VPCMPEQB  32(R11)(DX*1), Y1, Y1
	VPMOVMSKB Y0, BX
	VPMOVMSKB Y1, R14
	SHLQ      $32, R14
	ORQ       R14, BX
	NOTQ      BX
	BZHIQ     CX, BX, BX
	JNE       done
	ADDQ      $64, AX
	ADDQ      $64, DX
	SUBQ      $64, CX
	JGT       compare
	INCQ      R8

test:
	CMPQ R8, R9
	JCS  next

done:
	SUBQ long_base+8(FP), R8
	MOVQ R8, count+104(FP)
	VZEROUPPER
	RET

TEXT ·prefetch(SB), NOSPLIT, $0-56
	MOVQ p+0(FP), DI
	MOVQ long_base+8(FP), R8
	MOVQ long_len+16(FP), R9
	ADDQ R8, R9
	MOVQ known_base+32(FP), SI
	JMP  test

next:
	MOVBLZX    (R8), BX
	MOVL       (probe_entries+4)(DI)(BX*8), AX
	MOVBLZX    (probe_keys+7)(DI)(BX*8), CX
	ADDQ       SI, AX
	ORL        $63, CX
	PREFETCHT0 (AX)
	PREFETCHT0 63(AX)
	PREFETCHT0 (AX)(CX*1)
	INCQ       R8

test:
	CMPQ R8, R9
	JCS  next
	RET
