//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each function does what its twin in Go does. A bitWriter has its word in R8, its count in R9, and its end in DI.

#define LOAD_WRITER \
	MOVQ bitWriter_word(AX), R8  \
	MOVQ bitWriter_count(AX), R9 \
	ADDQ bitWriter_end(AX), DI

#define STORE_WRITER \
	MOVQ R8, bitWriter_word(AX)  \
	MOVQ R9, bitWriter_count(AX) \
	MOVQ DI, bitWriter_end(AX)

// ADD is bitWriter.addWord. It changes the word.
#define ADD(word, n) \
	SHLXQ R9, word, word \
	ORQ   word, R8       \
	ADDL  n, R9

// FLUSH changes AX.
#define FLUSH \
	MOVQ  R8, (DI)   \
	MOVL  R9, AX     \
	ANDL  $56, AX    \
	ANDL  $7, R9     \
	SHRXQ AX, R8, R8 \
	SHRL  $3, AX     \
	ADDQ  AX, DI

// JOIN puts the code of a byte below those in BX, which have DX bits.
#define JOIN(at) \
	MOVBLZX at(SI), AX                   \
	MOVL    code_lengths(R10)(AX*4), CX  \
	SHLXQ   CX, BX, BX                   \
	ORQ     code_values(R10)(AX*8), BX   \
	ADDL    CX, DX

TEXT ·writeGroupsBMI(SB), NOSPLIT, $0-65
	MOVQ w+0(FP), AX
	MOVQ dst_base+8(FP), DI
	LOAD_WRITER
	MOVQ src_base+32(FP), R11
	MOVQ src_len+40(FP), SI
	ADDQ R11, SI
	MOVQ c+56(FP), R10
	MOVB $0, complete+64(FP)
	JMP  test
	PCALIGN $64

group:
	SUBQ    $const_groupSize, SI
	MOVBLZX (SI), AX
	MOVL    code_lengths(R10)(AX*4), DX
	MOVQ    code_values(R10)(AX*8), BX
	JOIN(1)
	JOIN(2)
	JOIN(3)
	JOIN(4)
	CMPL    DX, $const_noCode
	JCC     done
	ADD(BX, DX)
	FLUSH

test:
	CMPQ SI, R11
	JHI  group
	MOVQ w+0(FP), AX
	SUBQ dst_base+8(FP), DI
	STORE_WRITER
	MOVB $1, complete+64(FP)

done:
	RET

// STEP is table.step for the symbol at a place in the sequence, and adds the bits that the state sheds.
#define STEP(at, of, state) \
	MOVBLZX at(SI), AX                          \
	MOVL    (of+table_symbols)(R10)(AX*8), CX   \
	MOVLQSX (of+table_symbols+4)(R10)(AX*8), AX \
	LEAQ    (of+table_states)(R10)(AX*2), AX    \
	ADDL    state, CX                           \
	SHRL    $16, CX                             \
	SHRXL   CX, state, DX                       \
	BZHIL   CX, state, BX                       \
	MOVWLZX (AX)(DX*2), state                   \
	ADD(BX, CX)

// SI is the sequence, which has its extra bits at 0, their count at 8, and then its three symbols.
TEXT ·writeSequencesBMI(SB), NOSPLIT, $0-64
	MOVQ w+0(FP), AX
	MOVQ dst_base+8(FP), DI
	LOAD_WRITER
	MOVQ sequences_base+32(FP), R11
	MOVQ sequences_len+40(FP), SI
	SHLQ $4, SI
	ADDQ R11, SI
	MOVQ c+56(FP), R10
	MOVL (sequenceCoder_literals+table_state)(R10), R12
	MOVL (sequenceCoder_offsets+table_state)(R10), R13
	MOVL (sequenceCoder_lengths+table_state)(R10), R14
	JMP  test
	PCALIGN $64

sequence:
	SUBQ    $16, SI
	STEP(10, sequenceCoder_offsets, R13)
	STEP(11, sequenceCoder_lengths, R14)
	STEP(9, sequenceCoder_literals, R12)
	MOVBLZX 8(SI), CX
	MOVQ    (SI), BX
	LEAL    (R9)(CX*1), AX
	CMPL    AX, $64
	JCC     full

extra:
	ADD(BX, CX)
	FLUSH

test:
	CMPQ SI, R11
	JHI  sequence
	MOVL R12, (sequenceCoder_literals+table_state)(R10)
	MOVL R13, (sequenceCoder_offsets+table_state)(R10)
	MOVL R14, (sequenceCoder_lengths+table_state)(R10)
	MOVQ w+0(FP), AX
	SUBQ dst_base+8(FP), DI
	STORE_WRITER
	RET

full:
	FLUSH
	JMP extra
