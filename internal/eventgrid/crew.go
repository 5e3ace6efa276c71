package eventgrid

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/peeklock/peeklock/actors"
	"github.com/peeklock/peeklock/broker"
	"github.com/peeklock/peeklock/consumers"
)

// drainTime is how long a call that is under way may hold up a change or a shutdown.
const drainTime = time.Second

// crew is the goroutines of one topic or subscription, which end together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	log     *slog.Logger
	running sync.WaitGroup
}

func newCrew(log *slog.Logger) *crew {
	ctx, cancel := context.WithCancel(context.Background())
	return &crew{ctx: ctx, cancel: cancel, log: log}
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

// consume runs a pool until the crew stops. The handler settles for itself, or else
// returns an error, and then the pool brings the message back as config says.
func (c *crew) consume(queue *actors.Queue, config consumers.Config, handle consumers.Handler) {
	config.DrainTimeout, config.OnError = drainTime, c.report
	pool, err := consumers.NewPool(queue, func(ctx context.Context, m *broker.ReceivedMessage) error {
		if err := handle(ctx, m); err != nil {
			return err
		}
		return consumers.Settled
	}, config)
	if err == nil {
		err = pool.Run(c.ctx)
	}
	c.report(err)
}

// report leaves out what a shutdown, a deletion or a reset causes.
func (c *crew) report(err error) {
	if err != nil && c.ctx.Err() == nil &&
		!errors.Is(err, broker.ErrMessageLockLost) && !errors.Is(err, broker.ErrEntityNotFound) && !errors.Is(err, broker.ErrClosed) {
		c.log.Warn("Event Grid met an error, and will try again", "cause", err)
	}
}
