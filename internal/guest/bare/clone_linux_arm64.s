#include "textflag.h"

#define SYS_clone 220
#define SYS_exit_group 94
#define EINTR 4

// func clone(flags uintptr, calls *call, count int) (pidOrNegativeErrno int)
// The child shares the parent's stack, so it uses registers alone.
TEXT ·clone(SB),NOSPLIT|NOFRAME,$0-32
	MOVD	flags+0(FP), R0
	MOVD	calls+8(FP), R12
	MOVD	count+16(FP), R13
	MOVD	$0, R1
	MOVD	$0, R2
	MOVD	$0, R3
	MOVD	$0, R4
	MOVD	$SYS_clone, R8
	SVC
	CBZ	R0, next
	MOVD	R0, pidOrNegativeErrno+24(FP)
	RET
next:
	MOVD	0(R12), R8
	MOVD	8(R12), R0
	MOVD	16(R12), R1
	MOVD	24(R12), R2
	MOVD	32(R12), R3
	MOVD	40(R12), R4
	MOVD	48(R12), R5
	SVC
	CMN	$EINTR, R0
	BEQ	next
	CMP	$0, R0
	MOVD	$1, R0
	BLT	exit
	ADD	$56, R12
	SUB	$1, R13
	CBNZ	R13, next
	MOVD	$0, R0
exit:
	MOVD	$SYS_exit_group, R8
	SVC
	B	exit
