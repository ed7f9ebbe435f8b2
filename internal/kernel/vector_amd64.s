//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Each function does what its Go twin does, for the sizes that its caller in vector_amd64.go passes.

TEXT ·packAVX2(SB), NOSPLIT, $0-64
	MOVQ  dst_base+0(FP), DI
	MOVQ  src_base+24(FP), SI
	MOVQ  src_len+32(FP), CX
	MOVQ  flip+48(FP), DX
	XORQ  BX, BX
	VPXOR Y0, Y0, Y0

loop:
	VPCMPEQB  (SI), Y0, Y1
	VPMOVMSKB Y1, AX
	NOTL      AX
	POPCNTL   AX, R8
	ADDQ      R8, BX
	XORL      DX, AX
	MOVL      AX, (DI)
	ADDQ      $32, SI
	ADDQ      $4, DI
	SUBQ      $32, CX
	JNZ       loop
	VZEROUPPER
	MOVQ      BX, nonzero+56(FP)
	RET

DATA spreadBytes<>+0(SB)/8, $0x0000000000000000
DATA spreadBytes<>+8(SB)/8, $0x0101010101010101
DATA spreadBytes<>+16(SB)/8, $0x0202020202020202
DATA spreadBytes<>+24(SB)/8, $0x0303030303030303
GLOBL spreadBytes<>(SB), RODATA|NOPTR, $32

TEXT ·unpackAVX2(SB), NOSPLIT, $0-56
	MOVQ         dst_base+0(FP), DI
	MOVQ         dst_len+8(FP), CX
	MOVQ         src_base+24(FP), SI
	VPBROADCASTQ flip+48(FP), Y4
	VMOVDQU      spreadBytes<>(SB), Y1
	MOVQ         $0x8040201008040201, AX
	VMOVQ        AX, X2
	VPBROADCASTQ X2, Y2
	VPBROADCASTB X2, Y3

loop:
	VPBROADCASTD (SI), Y0
	VPXOR        Y4, Y0, Y0
	VPSHUFB      Y1, Y0, Y0
	VPAND        Y2, Y0, Y0
	VPMINUB      Y3, Y0, Y0
	VMOVDQU      Y0, (DI)
	ADDQ         $4, SI
	ADDQ         $32, DI
	SUBQ         $32, CX
	JNZ          loop
	VZEROUPPER
	RET

DATA reverseWords<>+0(SB)/8, $0x0001020304050607
DATA reverseWords<>+8(SB)/8, $0x08090a0b0c0d0e0f
GLOBL reverseWords<>(SB), RODATA|NOPTR, $16

// EACH fills each 32 bytes of dst with what MAKE leaves in Y0, from STEP bytes of src.
#define EACH(MAKE, STEP) \
	MOVQ dst_base+0(FP), DI  \
	MOVQ dst_len+8(FP), CX   \
	MOVQ src_base+24(FP), SI \
loop:                            \
	MAKE                     \
	VMOVDQU Y0, (DI)         \
	ADDQ    $STEP, SI        \
	ADDQ    $32, DI          \
	SUBQ    $32, CX          \
	JNZ     loop             \
	VZEROUPPER

#define SWAP64 VMOVDQU (SI), Y0; VPSHUFB Y7, Y0, Y0

TEXT ·swap64AVX2(SB), NOSPLIT, $0-48
	VBROADCASTI128 reverseWords<>(SB), Y7
	EACH(SWAP64, 32)
	RET

// The cuts work within each half of a register, and then put the quarters in order.
#define CUT128 VMOVDQU (SI), Y0; VPUNPCKLQDQ 32(SI), Y0, Y0; VPERMQ $0xd8, Y0, Y0
#define CUT64 VMOVDQU (SI), Y0; VSHUFPS $0x88, 32(SI), Y0, Y0; VPERMQ $0xd8, Y0, Y0
#define CUT32(AT, INTO) VPAND AT(SI), Y7, INTO; VPAND (AT+32)(SI), Y7, Y2; VPACKUSDW Y2, INTO, INTO; VPERMQ $0xd8, INTO, INTO
#define CUT32TO16 CUT32(0, Y0)
#define CUT32TO8 CUT32(0, Y0); CUT32(64, Y1); VPACKUSWB Y1, Y0, Y0; VPERMQ $0xd8, Y0, Y0

TEXT ·cut128To64AVX2(SB), NOSPLIT, $0-48
	EACH(CUT128, 64)
	RET

TEXT ·cut64To32AVX2(SB), NOSPLIT, $0-48
	EACH(CUT64, 64)
	RET

TEXT ·cut32To16AVX2(SB), NOSPLIT, $0-48
	VPCMPEQD Y7, Y7, Y7
	VPSRLD   $16, Y7, Y7
	EACH(CUT32TO16, 64)
	RET

TEXT ·cut32To8AVX2(SB), NOSPLIT, $0-48
	VPCMPEQD Y7, Y7, Y7
	VPSRLD   $24, Y7, Y7
	EACH(CUT32TO8, 128)
	RET

#define WIDEN(MOVE) MOVE (SI), Y0

TEXT ·pad8To32AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVZXBD), 8)
	RET

TEXT ·pad16To32AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVZXWD), 16)
	RET

TEXT ·pad32To64AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVZXDQ), 16)
	RET

TEXT ·extend8To32AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVSXBD), 8)
	RET

TEXT ·extend16To32AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVSXWD), 16)
	RET

TEXT ·extend32To64AVX2(SB), NOSPLIT, $0-48
	EACH(WIDEN(VPMOVSXDQ), 16)
	RET

TEXT ·extend64To128AVX2(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ src_base+24(FP), SI
	VPXOR Y3, Y3, Y3

loop:
	VPERMQ      $0xd8, (SI), Y0
	VPCMPGTQ    Y0, Y3, Y1
	VPUNPCKLQDQ Y1, Y0, Y2
	VPUNPCKHQDQ Y1, Y0, Y0
	VMOVDQU     Y2, (DI)
	VMOVDQU     Y0, 32(DI)
	ADDQ        $32, SI
	ADDQ        $64, DI
	SUBQ        $64, CX
	JNZ         loop
	VZEROUPPER
	RET

// HIGHEST leaves in Y0 the greatest (value ^ Y8) + Y9 of each lane of the CX bytes at SI, starting from Y0.
#define HIGHEST(ADD, MAX) \
	VMOVDQU Y0, Y1              \
	VMOVDQU Y0, Y2              \
	VMOVDQU Y0, Y3              \
loop:                               \
	VPXOR   (SI), Y8, Y4        \
	VPXOR   32(SI), Y8, Y5      \
	VPXOR   64(SI), Y8, Y6      \
	VPXOR   96(SI), Y8, Y7      \
	ADD     Y9, Y4, Y4          \
	ADD     Y9, Y5, Y5          \
	ADD     Y9, Y6, Y6          \
	ADD     Y9, Y7, Y7          \
	MAX(Y4, Y0)                 \
	MAX(Y5, Y1)                 \
	MAX(Y6, Y2)                 \
	MAX(Y7, Y3)                 \
	ADDQ    $128, SI            \
	SUBQ    $128, CX            \
	JNZ     loop                \
	MAX(Y1, Y0)                 \
	MAX(Y3, Y2)                 \
	MAX(Y2, Y0)

#define MAX8(X, INTO) VPMAXUB X, INTO, INTO
#define MAX16(X, INTO) VPMAXUW X, INTO, INTO
#define MAX32(X, INTO) VPMAXUD X, INTO, INTO
#define MAX64(X, INTO) VPCMPGTQ INTO, X, Y10; VBLENDVPD Y10, X, INTO, INTO

TEXT ·highest8AVX2(SB), NOSPLIT, $0-48
	MOVQ         lanes+0(FP), DI
	MOVQ         data_base+8(FP), SI
	MOVQ         data_len+16(FP), CX
	VPBROADCASTQ flip+32(FP), Y8
	VPBROADCASTQ shift+40(FP), Y9
	VPBROADCASTB X9, Y9
	VPXOR        Y0, Y0, Y0
	HIGHEST(VPADDB, MAX8)
	VMOVDQU      Y0, (DI)
	VZEROUPPER
	RET

TEXT ·highest16AVX2(SB), NOSPLIT, $0-48
	MOVQ         lanes+0(FP), DI
	MOVQ         data_base+8(FP), SI
	MOVQ         data_len+16(FP), CX
	VPBROADCASTQ flip+32(FP), Y8
	VPBROADCASTQ shift+40(FP), Y9
	VPBROADCASTW X9, Y9
	VPXOR        Y0, Y0, Y0
	HIGHEST(VPADDW, MAX16)
	VMOVDQU      Y0, (DI)
	VZEROUPPER
	RET

TEXT ·highest32AVX2(SB), NOSPLIT, $0-48
	MOVQ         lanes+0(FP), DI
	MOVQ         data_base+8(FP), SI
	MOVQ         data_len+16(FP), CX
	VPBROADCASTQ flip+32(FP), Y8
	VPBROADCASTQ shift+40(FP), Y9
	VPBROADCASTD X9, Y9
	VPXOR        Y0, Y0, Y0
	HIGHEST(VPADDD, MAX32)
	VMOVDQU      Y0, (DI)
	VZEROUPPER
	RET

// AVX2 compares 64-bit lanes only as signed, so their top bits are flipped meanwhile.
TEXT ·highest64AVX2(SB), NOSPLIT, $0-48
	MOVQ         lanes+0(FP), DI
	MOVQ         data_base+8(FP), SI
	MOVQ         data_len+16(FP), CX
	VPBROADCASTQ flip+32(FP), Y8
	VPBROADCASTQ shift+40(FP), Y9
	VPCMPEQQ     Y11, Y11, Y11
	VPSLLQ       $63, Y11, Y11
	VPXOR        Y11, Y9, Y9
	VMOVDQU      Y11, Y0
	HIGHEST(VPADDQ, MAX64)
	VPXOR        Y11, Y0, Y0
	VMOVDQU      Y0, (DI)
	VZEROUPPER
	RET

TEXT ·fit64AVX2(SB), NOSPLIT, $0-41
	MOVQ         data_base+0(FP), SI
	MOVQ         data_len+8(FP), CX
	VPBROADCASTQ low+24(FP), Y8
	VPBROADCASTQ high+32(FP), Y9
	VPXOR        Y7, Y7, Y7
	VPXOR        Y6, Y6, Y6

loop:
	VMOVDQU     (SI), Y1
	VPUNPCKLQDQ 32(SI), Y1, Y0
	VPUNPCKHQDQ 32(SI), Y1, Y1
	VPCMPGTQ    Y0, Y7, Y2
	VPXOR       Y2, Y1, Y1     // the high word must repeat the sign
	VPCMPGTQ    Y0, Y8, Y2
	VPCMPGTQ    Y9, Y0, Y3
	VPOR        Y2, Y1, Y1
	VPOR        Y3, Y6, Y6
	VPOR        Y1, Y6, Y6
	ADDQ        $64, SI
	SUBQ        $64, CX
	JNZ         loop
	VPTEST      Y6, Y6
	SETEQ       fit+40(FP)
	VZEROUPPER
	RET

// COPY moves a string of AX bytes, at most 128, from (SI)(R8) to (DI)(R9). Once one has passed
// R12 or R14, which start at 32 and 64, it moves that much more of each: it costs less than a wrong guess.
#define COPY \
	PREFETCHT0 1024(DI)(R9*1)   \
	VMOVDQU    (SI)(R8*1), Y0   \
	VMOVDQU    Y0, (DI)(R9*1)   \
	CMPQ       AX, R12          \
	JLE        copied           \
	MOVQ       $-1, R12         \
	VMOVDQU    32(SI)(R8*1), Y1 \
	VMOVDQU    Y1, 32(DI)(R9*1) \
	CMPQ       AX, R14          \
	JLE        copied           \
	MOVQ       $-1, R14         \
	PREFETCHT0 1088(DI)(R9*1)   \
	VMOVDQU    64(SI)(R8*1), Y2 \
	VMOVDQU    96(SI)(R8*1), Y3 \
	VMOVDQU    Y2, 64(DI)(R9*1) \
	VMOVDQU    Y3, 96(DI)(R9*1) \
copied:

TEXT ·splitShortAVX2(SB), NOSPLIT, $0-120
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), R11
	MOVQ ends_base+24(FP), DX
	MOVQ ends_len+32(FP), CX
	MOVQ src_base+48(FP), SI
	MOVQ src_len+56(FP), R10
	MOVQ read+72(FP), R8
	MOVQ written+80(FP), R9
	MOVQ base+88(FP), R13
	SUBQ $128, R10
	SUBQ $128, R11
	MOVQ $32, R12
	MOVQ $64, R14
	XORQ BX, BX
	PCALIGN $64

	// Each length waits for the one before, so only a load and one addition lie between them.
loop:
	CMPQ    BX, CX
	JGE     done
	CMPQ    R8, R10
	JGE     done
	CMPQ    R9, R11
	JGT     done
	MOVBQZX (SI)(R8*1), AX
	CMPQ    AX, $128
	JAE     done
	INCQ    R8
	COPY
	ADDQ    AX, R8
	ADDQ    AX, R9
	LEAL    (R13)(R9*1), AX
	MOVL    AX, (DX)(BX*4)
	INCQ    BX
	JMP     loop

done:
	VZEROUPPER
	MOVQ BX, count+96(FP)
	MOVQ R8, nowRead+104(FP)
	MOVQ R9, nowWritten+112(FP)
	RET

TEXT ·splitEvenAVX2(SB), NOSPLIT, $0-96
	MOVQ         dst_base+0(FP), DI
	MOVQ         ends_base+24(FP), DX
	MOVQ         ends_len+32(FP), CX
	MOVQ         src_base+48(FP), SI
	MOVQ         e+72(FP), AX
	MOVL         end+80(FP), BX
	VMOVD        BX, X4
	VPBROADCASTD X4, Y4
	VMOVDQU      evenStep_picks(AX), X1
	VPBROADCASTB (SI), X2
	VPADDD       evenStep_ends+32(AX), Y4, Y5
	VPADDD       evenStep_ends(AX), Y4, Y4
	VPBROADCASTD evenStep_written(AX), Y3
	MOVL         evenStep_count(AX), R8
	MOVL         evenStep_written(AX), R9
	MOVL         evenStep_lengths(AX), R11
	LEAQ         (R8)(R9*1), R10            // the bytes read
	SUBQ         $16, CX
	XORL         BX, BX

loop:
	CMPQ       BX, CX
	JGT        done
	VMOVDQU    (SI), X0
	VPCMPEQB   X0, X2, X6
	VPMOVMSKB  X6, AX
	NOTL       AX
	TESTL      R11, AX
	JNZ        done
	VPSHUFB    X1, X0, X0
	PREFETCHT0 1024(DI)
	PREFETCHT0 1024(DX)(BX*4)
	VMOVDQU    X0, (DI)
	VMOVDQU    Y4, (DX)(BX*4)
	CMPQ       R8, $8
	JLE        next
	VMOVDQU    Y5, 32(DX)(BX*4)

next:
	VPADDD Y3, Y4, Y4
	VPADDD Y3, Y5, Y5
	ADDQ   R10, SI
	ADDQ   R9, DI
	ADDQ   R8, BX
	JMP    loop

done:
	VZEROUPPER
	MOVQ BX, count+88(FP)
	RET

TEXT ·joinShortAVX2(SB), NOSPLIT, $0-96
	MOVQ    dst_base+0(FP), DI
	MOVQ    dst_len+8(FP), R11
	MOVQ    data_base+24(FP), SI
	MOVQ    data_len+32(FP), R10
	MOVQ    offsets_base+48(FP), DX
	MOVQ    offsets_len+56(FP), CX
	MOVQ    written+72(FP), R9
	SUBQ    $128, R10
	SUBQ    $128, R11
	MOVQ    $32, R12
	MOVQ    $64, R14
	INCQ    DI                      // past the length
	DECQ    CX
	XORQ    BX, BX
	MOVLQZX (DX), R8

loop:
	CMPQ    BX, CX
	JGE     done
	CMPQ    R8, R10
	JGT     done
	CMPQ    R9, R11
	JGE     done
	MOVLQZX 4(DX)(BX*4), R13
	MOVQ    R13, AX
	SUBQ    R8, AX
	CMPQ    AX, $128
	JAE     done
	MOVB    AX, -1(DI)(R9*1)
	COPY
	MOVQ    R13, R8
	LEAQ    1(R9)(AX*1), R9
	INCQ    BX
	JMP     loop

done:
	VZEROUPPER
	MOVQ BX, count+80(FP)
	MOVQ R9, nowWritten+88(FP)
	RET

TEXT ·copyShortAVX2(SB), NOSPLIT, $0-104
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), R11
	MOVQ offsets_base+24(FP), DX
	MOVQ src_base+48(FP), SI
	MOVQ src_len+56(FP), R10
	MOVQ starts_base+72(FP), R13
	MOVQ starts_len+80(FP), CX
	SUBQ $128, R10
	SUBQ $128, R11
	MOVQ $32, R12
	MOVQ $64, R14
	XORQ BX, BX

loop:
	CMPQ    BX, CX
	JGE     done
	MOVLQZX (R13)(BX*4), R8
	MOVLQZX (DX)(BX*4), R9
	MOVLQZX 4(DX)(BX*4), AX
	SUBQ    R9, AX
	CMPQ    R8, R10
	JGT     done
	CMPQ    R9, R11
	JGT     done
	CMPQ    AX, $128
	JHI     done
	COPY
	INCQ    BX
	JMP     loop

done:
	VZEROUPPER
	MOVQ BX, count+96(FP)
	RET

TEXT ·interleaveAVX2(SB), NOSPLIT, $0-72
	MOVQ  dst_base+0(FP), DI
	MOVQ  ends_base+24(FP), R10
	MOVQ  ends_len+32(FP), R11
	MOVQ  cells_len+56(FP), R12
	IMULQ $Cell__size, R12
	ADDQ  cells_base+48(FP), R12
	SHLQ  $4, R11                // a Part has 16 bytes
	XORQ  R13, R13

row:
	CMPQ R13, R11
	JGE  done
	MOVQ cells_base+48(FP), BX

cell:
	MOVQ    Cell_Parts(BX), DX
	MOVQ    Part_Head(DX)(R13*1), AX
	MOVLQZX Part_Start(DX)(R13*1), SI
	MOVLQZX Part_Size(DX)(R13*1), CX
	MOVQ    AX, (DI)
	SHRQ    $56, AX
	ADDQ    AX, DI
	LEAQ    128(SI), R8
	ADDQ    Cell_Data(BX), SI
	CMPQ    R8, (Cell_Data+16)(BX)
	JGT     exact
	VMOVDQU (SI), Y0
	VMOVDQU Y0, (DI)
	CMPQ    CX, Cell_Narrow(BX)
	JLE     copied
	CMPQ    CX, $128
	JGT     exact
	PREFETCHT0 512(SI)
	VMOVDQU 32(SI), Y1
	VMOVDQU 64(SI), Y2
	VMOVDQU 96(SI), Y3
	VMOVDQU Y1, 32(DI)
	VMOVDQU Y2, 64(DI)
	VMOVDQU Y3, 96(DI)

copied:
	ADDQ CX, DI

next:
	ADDQ $Cell__size, BX
	CMPQ BX, R12
	JNE  cell
	MOVQ DI, AX
	SUBQ dst_base+0(FP), AX
	MOVL AX, (R10)
	ADDQ $4, R10
	ADDQ $16, R13
	JMP  row

exact:
	CMPQ    CX, $32
	JLT     tail
	VMOVDQU (SI), Y0
	VMOVDQU Y0, (DI)
	ADDQ    $32, SI
	ADDQ    $32, DI
	SUBQ    $32, CX
	JMP     exact

tail:
	REP; MOVSB
	JMP next

done:
	VZEROUPPER
	RET
