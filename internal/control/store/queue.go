package store

import (
	"context"
	"sync/atomic"
)

// queuePlaces is how many writes of one Queue may be at the database at once.
const queuePlaces = 4

// Queue holds back one party's writes, so that however many it makes, another's wait behind only a few.
type Queue struct {
	places  chan struct{}
	waiting atomic.Int64
}

// NewQueue returns an empty one.
func NewQueue() *Queue { return &Queue{places: make(chan struct{}, queuePlaces)} }

// Waiting is how many writes it holds back.
func (q *Queue) Waiting() int64 { return q.waiting.Load() }

type queueKey struct{}

// Join puts every write that is made with the returned context in the queue.
func (q *Queue) Join(ctx context.Context) context.Context {
	return context.WithValue(ctx, queueKey{}, q)
}

func awaitPlace(ctx context.Context) (leave func(), err error) {
	q, _ := ctx.Value(queueKey{}).(*Queue)
	if q == nil {
		return func() {}, nil
	}
	q.waiting.Add(1)
	defer q.waiting.Add(-1)
	select {
	case q.places <- struct{}{}:
		return func() { <-q.places }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
