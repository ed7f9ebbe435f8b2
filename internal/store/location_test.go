package store_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/internal/store/fakestore"
)

func TestURLs(t *testing.T) {
	fakestore.Start(t, "s3")
	var opener store.Opener
	for location, want := range map[string][2]string{
		"s3://b": {"s3://b/", ""}, "S3://b/a b/f?": {"s3://b/a b/", "f?"}, "gs://b/d/": {"gs://b/d/", ""},
		"az://b/f": {"az://b/", "f"},
	} {
		dir, name, err := opener.Open(t.Context(), location)
		require.NoError(t, err)
		assert.Equal(t, want, [2]string{dir.String(), name})
		assert.Equal(t, name == "", store.IsDirectory(location))
		assert.Equal(t, want[0][0] == 's', store.IsS3(location))
		assert.True(t, store.IsRemote(location))
		parent, hasParent := dir.Parent()
		assert.Equal(t, dir.Path() != "", hasParent)
		assert.Empty(t, parent.Path())
	}
	for _, location := range []string{
		"s3://ann:hush@b/f", "s3:/b/hush", "s3:///hush", "https://ann:hush@127.0.0.1/f", "abfss://c@hush/f",
		"az://c/f?sv=1&sig=hush", "s3://b/f?X-Amz-Signature=hush",
	} {
		_, _, err := opener.Open(t.Context(), location)
		require.Error(t, err, location)
		assert.NotContains(t, err.Error(), "hush")
	}
	assert.False(t, store.IsRemote(`C:/data`))
}

func TestOptions(t *testing.T) {
	require.NoError(t, store.Options{Encryption: "aws:kms", EncryptionKey: "k"}.Check())
	require.ErrorContains(t, store.Options{Encryption: "kms"}.Check(), "aws:kms")
	require.ErrorContains(t, store.Options{Encryption: "AES256", EncryptionKey: "k"}.Check(), "takes no key")
	require.ErrorContains(t, store.Options{Timeout: -1}.Check(), "negative")
}

func TestIsVisible(t *testing.T) {
	for name, want := range map[string]bool{
		"a/f": true, "_k=1/f": true, "_SUCCESS": false, "a/.f": false, "_a/f": false,
	} {
		assert.Equal(t, want, store.IsVisible(name), name)
	}
}
