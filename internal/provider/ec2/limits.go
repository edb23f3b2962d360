package ec2

import (
	"context"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/smithy-go/middleware"
	"golang.org/x/time/rate"
)

// newRetryer retries what is safe to repeat, but never a lack of capacity, which EC2 sends as a
// server error.
func newRetryer() aws.Retryer {
	return retry.NewStandard(func(options *retry.StandardOptions) {
		options.MaxAttempts = 7
		options.Backoff = retry.BackoffDelayerFunc(backoff)
		// With a retry quota, a spell of throttling would make the teardown after it fail at once.
		options.RateLimiter = ratelimit.None
		hopeless := retry.IsErrorRetryableFunc(func(err error) aws.Ternary {
			if noCapacity(codeOf(err)) || badCredentials(err) {
				return aws.FalseTernary
			}
			return aws.UnknownTernary
		})
		options.Retryables = append([]retry.IsErrorRetryable{hopeless}, options.Retryables...)
	})
}

// backoff doubles from a tenth of a second, with jitter.
func backoff(attempt int, _ error) (time.Duration, error) {
	pause := 50 * time.Millisecond << min(attempt, 7)
	return pause/2 + rand.N(pause/2), nil
}

// once is for create calls. After a lost reply, a second attempt's error would hide that the first
// may have made something.
func once(options *ec2.Options) {
	options.Retryer = aws.NopRetryer{}
	options.RetryMaxAttempts = 0
}

// plainBodies hides a request body's WriteTo. The SDK closes the body once the reply begins; if
// net/http is still checking for its end, WriteTo then fails, and takes the reply with it.
type plainBodies struct{ aws.HTTPClient }

func (c plainBodies) Do(request *http.Request) (*http.Response, error) {
	if _, ok := request.Body.(io.WriterTo); ok && request.Body != http.NoBody {
		request.Body = struct{ io.ReadCloser }{request.Body}
	}
	return c.HTTPClient.Do(request)
}

// limits keeps each action a little under the token bucket that EC2 gives an account by default.
type limits struct {
	mutex   sync.Mutex
	buckets map[string]*rate.Limiter
}

func newLimits() *limits { return &limits{buckets: map[string]*rate.Limiter{}} }

func (l *limits) bucket(action string) *rate.Limiter {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.buckets[action] == nil {
		switch {
		case action == "RunInstances":
			l.buckets[action] = rate.NewLimiter(1.8, 4)
		case action == "StartSession":
			l.buckets[action] = rate.NewLimiter(2.5, 3)
		case strings.HasPrefix(action, "Describe"), strings.HasPrefix(action, "Get"):
			l.buckets[action] = rate.NewLimiter(16, 80)
		default:
			l.buckets[action] = rate.NewLimiter(4.5, 45)
		}
	}
	return l.buckets[action]
}

func (l *limits) install(stack *middleware.Stack) error {
	wait := func(ctx context.Context, in middleware.FinalizeInput, next middleware.FinalizeHandler) (middleware.FinalizeOutput, middleware.Metadata, error) {
		if err := l.bucket(middleware.GetOperationName(ctx)).Wait(ctx); err != nil {
			return middleware.FinalizeOutput{}, middleware.Metadata{}, err
		}
		return next.HandleFinalize(ctx, in)
	}
	// Inside the retry loop, so that each attempt counts, and before signing, since a signature ages.
	return stack.Finalize.Insert(middleware.FinalizeMiddlewareFunc("RateLimit", wait), "Signing", middleware.Before)
}
