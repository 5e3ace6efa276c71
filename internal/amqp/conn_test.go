package amqp_test

import (
	"errors"
	"io"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/peeklock/peeklock/internal/amqp"
	"github.com/peeklock/peeklock/internal/amqp/amqptest"
	"github.com/peeklock/peeklock/internal/amqp/codec"
)

func TestSASL(t *testing.T) {
	config := amqp.Config{Mechanisms: []codec.Symbol{"PLAIN", "ANONYMOUS"}}
	t.Run("our AMQP header waits for the client's", func(t *testing.T) {
		connected(t, config, func(r *rig) {
			equal(r.t, r.SASL("PLAIN", []byte("right")), amqp.SASLOK)
			r.Timeout = time.Second
			if f, err := r.Read(); err == nil || errors.Is(err, io.EOF) {
				r.t.Fatalf("after the outcome came %v, %v; want silence", f, err)
			}
			r.Open(amqp.Open{})
		})
	})
	for name, init := range map[string]amqp.SASLInit{
		"wrong credentials":     {Mechanism: "PLAIN", Response: []byte("wrong")},
		"mechanism not offered": {Mechanism: "EXTERNAL"},
	} {
		t.Run(name, func(t *testing.T) {
			connected(t, config, func(r *rig) {
				equal(r.t, r.SASL(init.Mechanism, init.Response), amqp.SASLDenied)
				r.Write([]byte(amqp.HeaderAMQP))
				_, err := r.Read()
				equal(r.t, err, io.EOF)
			})
		})
	}
}

func TestAnUnknownProtocolIsToldOurs(t *testing.T) {
	connected(t, amqp.Config{}, func(r *rig) {
		equal(r.t, r.Header("AMQP\x00\x00\x09\x01"), amqp.HeaderAMQP)
		_, err := r.Read()
		equal(r.t, err, io.EOF)
	})
}

func TestOpenStatesOurLimits(t *testing.T) {
	connected(t, amqp.Config{ContainerID: "us"}, func(r *rig) {
		equal(r.t, r.Open(amqp.Open{}), &amqp.Open{ContainerID: "us", MaxFrameSize: 65536, ChannelMax: 32767, IdleTimeout: 120_000})
	})
}

func TestABadStartGetsAnOpenAndThenAClose(t *testing.T) {
	for name, c := range map[string]struct {
		first amqp.Performative
		want  codec.Symbol
	}{
		"begin first":     {&amqp.Begin{}, amqp.IllegalState},
		"tiny frames":     {&amqp.Open{MaxFrameSize: 511}, amqp.InvalidField},
		"rapid heartbeat": {&amqp.Open{MaxFrameSize: 512, IdleTimeout: 1}, amqp.InvalidField},
	} {
		t.Run(name, func(t *testing.T) {
			connected(t, amqp.Config{}, func(r *rig) {
				r.Header(amqp.HeaderAMQP)
				r.Send(amqp.Frame{Body: c.first})
				amqptest.Expect[*amqp.Open](r.Client)
				r.ExpectClose(c.want)
			})
		})
	}
}

func TestMalformedFramesCloseTheConnection(t *testing.T) {
	frame := func(body string) string {
		return "\x00\x00\x00" + string([]byte{byte(8 + len(body))}) + "\x02\x00\x00\x03" + body
	}
	for name, c := range map[string]struct {
		bytes string
		want  codec.Symbol
	}{
		"shorter than a header": {"\x00\x00\x00\x07\x02\x00\x00\x00", amqp.FramingError},
		"over max-frame-size":   {"\x00\x01\x00\x01\x02\x00\x00\x00", amqp.FramingError},
		"body inside header":    {"\x00\x00\x00\x08\x01\x00\x00\x00", amqp.FramingError},
		"body past the end":     {"\x00\x00\x00\x08\x03\x00\x00\x00", amqp.FramingError},
		"unknown frame type":    {"\x00\x00\x00\x08\x02\x07\x00\x00", amqp.FramingError},
		"not described":         {frame("\x45"), amqp.DecodeError},
		"unknown performative":  {frame("\x00\x53\x19\x45"), amqp.DecodeError},
		"list cut short":        {frame("\x00\x53\x16\xc0\x09\x01\x43"), amqp.DecodeError},
		"fewer than counted":    {frame("\x00\x53\x16\xc0\x02\x02\x43"), amqp.DecodeError},
		"missing handle":        {frame("\x00\x53\x16\x45"), amqp.DecodeError},
		"string for a handle":   {frame("\x00\x53\x16\xc0\x03\x01\xa1\x00"), amqp.DecodeError},
		"payload after end":     {frame("\x00\x53\x17\x45\x40"), amqp.DecodeError},
		"unknown state":         {frame("\x00\x53\x15\xc0\x09\x05\x41\x43\x40\x41\x00\x53\x22\x45"), amqp.DecodeError},
	} {
		t.Run(name, func(t *testing.T) {
			inSession(t, amqp.Config{}, func(r *rig) {
				r.sending(0, 1)
				r.Write([]byte(c.bytes))
				r.ExpectClose(c.want)
				equal(r.t, next[detached](r).Orderly, false)
			})
		})
	}
}

func TestViolationsCloseTheConnection(t *testing.T) {
	id := amqp.Some[uint32]
	on := func(bodies ...amqp.Performative) (frames []amqp.Frame) {
		for _, b := range bodies {
			frames = append(frames, amqp.Frame{Channel: 3, Body: b})
		}
		return frames
	}
	for name, c := range map[string]struct {
		frames []amqp.Frame
		want   codec.Symbol
	}{
		"second open":            {on(&amqp.Open{}), amqp.IllegalState},
		"late SASL":              {on(&amqp.SASLInit{}), amqp.IllegalState},
		"channel in use":         {on(&amqp.Begin{}), amqp.IllegalState},
		"begin as an answer":     {[]amqp.Frame{{Body: &amqp.Begin{RemoteChannel: amqp.Some[uint16](0)}}}, amqp.IllegalState},
		"no session":             {[]amqp.Frame{{Channel: 9, Body: amqptest.Sender(5, "q")}}, amqp.IllegalState},
		"handle in use":          {on(amqptest.Sender(0, "q")), amqp.HandleInUse},
		"unknown settle mode":    {on(&amqp.Attach{Handle: 5, SenderSettleMode: 3}), amqp.InvalidField},
		"transfer without link":  {on(&amqp.Transfer{Handle: 5}), amqp.UnattachedHandle},
		"transfer the wrong way": {on(&amqp.Transfer{Handle: 1, DeliveryID: id(0)}), amqp.IllegalState},
		"transfer without id":    {on(&amqp.Transfer{}), amqp.InvalidField},
		"resumed transfer":       {on(&amqp.Transfer{DeliveryID: id(0), Resume: true}), amqp.NotImplemented},
		"interleaved deliveries": {on(&amqp.Transfer{DeliveryID: id(0), More: true}, &amqp.Transfer{DeliveryID: id(1)}), amqp.IllegalState},
		"backward range":         {on(&amqp.Disposition{Role: amqp.Receiver, First: 2, Last: id(1)}), amqp.InvalidField},
	} {
		t.Run(name, func(t *testing.T) {
			inSession(t, amqp.Config{}, func(r *rig) {
				r.receiving(0, 10, 0)
				r.sending(1, 10)
				r.Send(c.frames...)
				r.ExpectClose(c.want)
			})
		})
	}
}

func TestAPanicClosesTheConnectionAndStillDetachesEveryLink(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		r.receiving(0, 1, 0)
		r.receiving(1, 1, 0)
		detaches := 0
		r.hook = func(event any) {
			if _, ok := event.(detached); ok {
				detaches++
			}
			panic("secret")
		}
		r.s.Deliver(0, nil)
		if e := r.ExpectClose(amqp.InternalError); strings.Contains(e.Description, "secret") {
			r.t.Errorf("the peer was told %q", e.Description)
		}
		if err := <-r.served; !errors.Is(err, amqp.ErrPanic) || !strings.Contains(err.Error(), "secret") {
			r.t.Errorf("Serve returned %v, want the panic", err)
		}
		equal(r.t, detaches, 2)
	})
}

func TestCloseSendsWhatWasBufferedFirst(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.sending(0, 5)
		r.send(l, 1)
		r.server.Close(nil)
		equal(r.t, l.Send(amqp.Delivery{}), amqp.ErrLinkEnded)
		r.expectDeliveries(1)
		r.ExpectClose("")
		start := now()
		r.Send(amqp.Frame{Body: &amqp.Close{}})
		check(r.t, <-r.served)
		equal(r.t, now(), start)
		equal(r.t, next[detached](r).Orderly, false)
	})
}

func TestACloseErrorIsCutToFitTheFrame(t *testing.T) {
	connected(t, amqp.Config{}, func(r *rig) {
		r.Open(amqp.Open{MaxFrameSize: 512})
		r.server.Close(amqp.Errorf(amqp.NotAllowed, "x%s", strings.Repeat("é", 600)))
		equal(r.t, r.ExpectClose(amqp.NotAllowed).Description, "x"+strings.Repeat("é", 127))
	})
}

func TestHeartbeatsGoOnWhileTheHandlerBlocks(t *testing.T) {
	connected(t, amqp.Config{IdleTimeout: time.Minute}, func(r *rig) {
		r.Open(amqp.Open{IdleTimeout: 30_000})
		r.server.Trust()
		r.s = r.Begin(0, 10)
		r.receiving(0, 10, 0)
		out := r.sending(1, 1)
		admit := make(chan struct{})
		r.hook = func(any) { <-admit }
		r.s.Deliver(0, nil)

		for range 20 { // five times the idle time-out
			start := now()
			f, err := r.Read()
			check(r.t, err)
			equal(r.t, f.Body, nil)
			equal(r.t, now().Sub(start), 15*time.Second)
		}
		r.send(out, 7)
		r.expectDeliveries(7)
		close(admit)
		r.s.Quiet()
	})
}

func TestASilentPeerIsClosedAtTheIdleTimeout(t *testing.T) {
	inSession(t, amqp.Config{IdleTimeout: time.Minute}, func(r *rig) {
		for range 3 {
			r.pass(59 * time.Second)
			r.Send(amqp.Frame{})
		}
		start := now()
		r.ExpectClose(amqp.ConnectionForced)
		equal(r.t, now().Sub(start), time.Minute)
	})
}

func TestAnUntrustedConnectionRunsOutOfTime(t *testing.T) {
	t.Run("after open", func(t *testing.T) {
		connected(t, amqp.Config{}, func(r *rig) {
			start := now()
			r.Open(amqp.Open{})
			r.ExpectClose(amqp.UnauthorizedAccess)
			equal(r.t, now().Sub(start), 20*time.Second)
		})
	})
	t.Run("before any header", func(t *testing.T) {
		connected(t, amqp.Config{}, func(r *rig) {
			_, err := r.Read()
			equal(r.t, err, io.EOF)
		})
	})
}

func TestLimits(t *testing.T) {
	part := amqp.Transfer{DeliveryID: amqp.Some[uint32](0), More: true}
	for name, c := range map[string]struct {
		limits amqp.Limits
		reach  func(*rig)
		exceed func(*rig)
		want   codec.Symbol
	}{
		"sessions": {
			amqp.Limits{Sessions: 2},
			func(r *rig) { r.Begin(1, 1) },
			func(r *rig) { r.Send(amqp.Frame{Channel: 2, Body: &amqp.Begin{}}) },
			amqp.ResourceLimitExceeded,
		},
		"links": {
			amqp.Limits{Links: 1},
			func(r *rig) { r.sending(0, 1) },
			func(r *rig) { r.s.Send(amqptest.Sender(1, "q")) },
			amqp.ResourceLimitExceeded,
		},
		"attach bytes": {
			amqp.Limits{InputBytes: 1000},
			func(r *rig) { r.s.Send(amqptest.Sender(0, strings.Repeat("q", 300))) },
			func(r *rig) { r.s.Send(amqptest.Sender(1, strings.Repeat("q", 300))) },
			amqp.ResourceLimitExceeded,
		},
		"partial deliveries": {
			amqp.Limits{InputBytes: 1000},
			func(r *rig) { r.receiving(0, 9, 0); r.s.Transfer(part, make([]byte, 800)) },
			func(r *rig) { r.s.Transfer(part, make([]byte, 200)) },
			amqp.ResourceLimitExceeded,
		},
		"unsettled": {
			amqp.Limits{Unsettled: 2},
			func(r *rig) { r.send(r.sending(0, 2), 1, 2); r.expectDeliveries(1, 2) },
			func(r *rig) { r.send(r.sending(1, 1), 3) },
			amqp.ConnectionForced,
		},
		"queued output": {
			amqp.Limits{OutputBytes: 2000},
			func(r *rig) { check(r.t, r.sending(0, 0).Send(amqp.Delivery{}, make([]byte, 1000))) },
			func(r *rig) { check(r.t, r.sending(1, 0).Send(amqp.Delivery{}, make([]byte, 1000))) },
			amqp.ResourceLimitExceeded,
		},
	} {
		for _, trusted := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				connected(t, amqp.Config{Untrusted: c.limits}, func(r *rig) {
					r.Open(amqp.Open{})
					r.s = r.Begin(0, 100)
					c.reach(r)
					r.s.Quiet()
					if trusted {
						r.server.Trust()
					}
					c.exceed(r)
					if synctest.Wait(); trusted {
						check(r.t, r.server.Context().Err())
					} else {
						r.ExpectClose(c.want)
					}
				})
			})
		}
	}
}

func TestEndedLinksGiveBackWhatTheyHeld(t *testing.T) {
	limits := amqp.Limits{Sessions: 1, Links: 2, Unsettled: 1, InputBytes: 1000, OutputBytes: 1000}
	inSession(t, amqp.Config{Trusted: limits}, func(r *rig) {
		for round := range 20 {
			r.receiving(0, 9, 0)
			r.s.Transfer(amqp.Transfer{DeliveryID: amqp.Some[uint32](0), More: true}, make([]byte, 500))
			r.send(r.sending(1, 1), 1, 2, 3)
			r.expectDeliveries(1)
			if round%2 == 0 {
				r.s.Send(&amqp.End{})
				amqptest.Expect[*amqp.End](r.Client)
				r.s = r.Begin(3, 100)
			} else {
				for handle := range uint32(2) {
					r.s.Send(&amqp.Detach{Handle: handle})
					amqptest.Expect[*amqp.Detach](r.Client)
				}
			}
			next[detached](r)
			next[detached](r)
		}
	})
}

func TestAPeerThatNeverReadsIsPausedAndThenClosed(t *testing.T) {
	inSession(t, amqp.Config{Trusted: amqp.Limits{PauseBytes: 1000}}, func(r *rig) {
		r.sending(0, 0)
		echo, err := amqp.AppendFrame(nil, amqp.Frame{Channel: 3, Body: &amqp.Flow{Echo: true}})
		check(r.t, err)
		start, taken := now(), 0
		for ; r.server.Context().Err() == nil; taken++ {
			r.Write(echo)
		}
		if taken > 50 {
			r.t.Errorf("the server took %d requests whose answers it could not send", taken)
		}
		equal(r.t, now().Sub(start), time.Minute)
		if err := <-r.served; !strings.Contains(err.Error(), "has not read") {
			r.t.Errorf("Serve returned %v", err)
		}
		equal(r.t, next[detached](r).Orderly, false)
	})
}

func TestOutputThatBacksUpDoesNotStopAReadThatHasBegun(t *testing.T) {
	inSession(t, amqp.Config{Trusted: amqp.Limits{PauseBytes: 1000}}, func(r *rig) {
		l := r.sending(0, 1)
		check(r.t, l.Send(amqp.Delivery{}, make([]byte, 5000)))
		r.s.Dispose(0, 0, accepted)
		equal(r.t, next[amqp.Settlement](r).State.Kind, amqp.Accepted)
	})
}

func TestAHandleOrAChannelThatIsUsedAgainNamesTheNewOne(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		for _, end := range []func(){
			func() { r.s.Send(&amqp.Detach{Closed: true}); r.Next() },
			func() { r.s.Send(&amqp.End{}); r.Next(); r.s = r.Begin(3, 1<<20) },
			func() { r.Conn.Close() },
		} {
			r.receiving(0, 10, 0)
			r.s.Deliver(0, []byte("m"))
			equal(r.t, string(next[amqp.Message](r).Payload), "m")
			end()
			next[detached](r)
		}
	})
}

func TestACloseThatIsReadAfterAWriteFailedIsStillOrderly(t *testing.T) {
	inSession(t, amqp.Config{}, func(r *rig) {
		l := r.receiving(0, 10, 0)
		gone := make(chan struct{})
		r.hook = func(any) { <-gone }
		r.Send(
			amqp.Frame{Channel: 3, Body: &amqp.Transfer{DeliveryID: amqp.Some[uint32](0)}},
			amqp.Frame{Body: &amqp.Close{}},
		)
		r.Conn.Close()
		l.Settle(0, accepted)
		synctest.Wait()
		close(gone)
		next[amqp.Message](r)
		equal(r.t, next[detached](r).Orderly, true)
	})
}
