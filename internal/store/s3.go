package store

import (
	"context"
	"errors"
)

func openBucket(context.Context, string, Options) (Store, error) { return nil, errors.ErrUnsupported }
