package store

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"sync"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

type bucket struct {
	client   *minio.Client
	name     string
	partSize int
}

// MinPartSize is the least that S3 allows.
const MinPartSize = 5 << 20

func openBucket(_ context.Context, root string, options Options) (Backend, error) {
	endpoint, err := url.Parse(cmp.Or(options.Endpoint, os.Getenv("AWS_ENDPOINT_URL_S3"), os.Getenv("AWS_ENDPOINT_URL"), "https://s3.amazonaws.com"))
	if err != nil || endpoint.Host == "" || endpoint.User != nil || strings.Trim(endpoint.Path, "/") != "" {
		return nil, errors.New("the S3 endpoint must be a URL such as https://host:9000, with no login or path")
	}
	b := &bucket{name: strings.Split(root, "/")[2], partSize: max(options.PartSize, MinPartSize)}
	b.client, err = minio.New(endpoint.Host, &minio.Options{
		Creds:  credentials.NewChainCredentials([]credentials.Provider{&credentials.EnvAWS{}, &credentials.FileAWSCredentials{}, &credentials.IAM{}}),
		Secure: endpoint.Scheme != "http",
		Region: cmp.Or(options.Region, os.Getenv("AWS_REGION"), os.Getenv("AWS_DEFAULT_REGION")),
	})
	return b, err
}

func (b *bucket) failure(key string, err error) error {
	if err == nil {
		return nil
	}
	switch minio.ToErrorResponse(err).Code {
	case minio.NoSuchKey:
		err = fs.ErrNotExist
	case minio.PreconditionFailed, "ConditionalRequestConflict":
		err = fs.ErrExist
	case minio.AccessDenied:
		err = fs.ErrPermission
	}
	return fmt.Errorf("s3://%s/%s: %w", b.name, key, err)
}

// upload streams to an object, which takes its name only when it is completed.
type upload struct {
	*io.PipeWriter
	wait func() error
}

var errDiscarded = errors.New("the upload was discarded")

func (b *bucket) Create(ctx context.Context, dir, name string, mode Mode) (Pending, error) {
	key := dir + name
	reader, writer := io.Pipe()
	stop := context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	done := make(chan error, 1)
	go func() {
		defer stop()
		// The upload ends by its pipe and not by ctx, which would also cancel the request that aborts it.
		err := b.put(context.WithoutCancel(ctx), key, reader, mode)
		reader.CloseWithError(b.failure(key, cmp.Or(err, errors.New("the file has more than 10,000 parts; split it"))))
		done <- b.failure(key, err)
	}()
	return &upload{writer, sync.OnceValue(func() error { return <-done })}, nil
}

// put sends a small file in one request, of which a killed process leaves nothing behind.
func (b *bucket) put(ctx context.Context, key string, src io.Reader, mode Mode) error {
	const small = 256 << 10
	head, err := io.ReadAll(io.LimitReader(src, small))
	if err != nil {
		return err
	}
	body, size := io.Reader(bytes.NewReader(head)), int64(len(head))
	if size == small {
		body, size = io.MultiReader(body, src), -1
	}
	options := minio.PutObjectOptions{PartSize: uint64(b.partSize)}
	if mode == Exclusive {
		options.SetMatchETagExcept("*")
	}
	_, err = b.client.PutObject(ctx, b.name, key, body, size, options)
	return err
}

func (u *upload) Finish() error { return nil }

func (u *upload) Commit() error {
	_ = u.Close()
	return u.wait()
}

func (u *upload) Discard() {
	u.CloseWithError(errDiscarded)
	_ = u.wait()
}

func (b *bucket) Open(ctx context.Context, dir, name string) (File, error) {
	object, err := b.client.GetObject(ctx, b.name, dir+name, minio.GetObjectOptions{})
	if err != nil {
		return nil, b.failure(dir+name, err)
	}
	if _, err := object.Stat(); err != nil {
		_ = object.Close()
		return nil, b.failure(dir+name, err)
	}
	return object, nil
}

func (b *bucket) List(ctx context.Context, dir string, deep bool) (entries []Entry, _ error) {
	for object := range b.client.ListObjectsIter(ctx, b.name, minio.ListObjectsOptions{Prefix: dir, Recursive: deep}) {
		if object.Err != nil {
			return nil, b.failure(dir, object.Err)
		}
		if object.Key != dir && !(deep && strings.HasSuffix(object.Key, "/")) {
			entries = append(entries, Entry{Name: strings.TrimPrefix(object.Key, dir), Size: object.Size})
		}
	}
	return entries, ctx.Err()
}

func (b *bucket) Remove(ctx context.Context, dir, name string) error {
	return b.failure(dir+name, b.client.RemoveObject(ctx, b.name, dir+name, minio.RemoveObjectOptions{}))
}

func (b *bucket) RemoveUnfinished(ctx context.Context, dir string, match func(string) bool) (err error) {
	for unfinished := range b.client.ListIncompleteUploads(ctx, b.name, dir, true) {
		// No reader sees these, so a login that may not list them only costs storage.
		if unfinished.Err == nil && match(strings.TrimPrefix(unfinished.Key, dir)) {
			aborted := minio.Core{Client: b.client}.AbortMultipartUpload(ctx, b.name, unfinished.Key, unfinished.UploadID)
			err = cmp.Or(err, b.failure(unfinished.Key, aborted))
		}
	}
	return err
}

func (b *bucket) Sync() error { return nil }
