#include "textflag.h"

#define SYS_clone 56
#define SYS_exit_group 231
#define EINTR 4

// func clone(flags uintptr, calls *call, count int) (pidOrNegativeErrno int)
// The child shares the parent's stack, so it uses registers alone. No SYSCALL
// directly follows the load of its number: gVisor would patch that pair.
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVQ	flags+0(FP), DI
	MOVQ	calls+8(FP), R12
	MOVQ	count+16(FP), R13
	MOVQ	$SYS_clone, AX
	XORQ	SI, SI
	XORQ	DX, DX
	XORQ	R10, R10
	XORQ	R8, R8
	SYSCALL
	CMPQ	AX, $0
	JEQ	next
	MOVQ	AX, pidOrNegativeErrno+24(FP)
	RET
next:
	MOVQ	0(R12), AX
	MOVQ	8(R12), DI
	MOVQ	16(R12), SI
	MOVQ	24(R12), DX
	MOVQ	32(R12), R10
	MOVQ	40(R12), R8
	MOVQ	48(R12), R9
	SYSCALL
	CMPQ	AX, $-EINTR
	JEQ	next
	MOVQ	$1, DI
	CMPQ	AX, $0
	JLT	exit
	ADDQ	$56, R12
	DECQ	R13
	JNE	next
	XORQ	DI, DI
exit:
	MOVQ	$SYS_exit_group, AX
	XORQ	SI, SI
	SYSCALL
	JMP	exit
