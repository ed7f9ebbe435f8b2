//go:build integration

package test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/engine"
)

const s3Key, s3Secret, s3Bucket = "charrow", "charrow-secret", "exports"

// startS3 starts SeaweedFS on loopback, and points the command at it with static credentials.
func startS3(t *testing.T) (s3 *minio.Client, endpoint string) {
	t.Helper()
	identities := `{"identities": [{"name": "test", "credentials": [{"accessKey": "` + s3Key + `", "secretKey": "` + s3Secret + `"}], "actions": ["Admin", "Read", "Write", "List"]}]}`
	args := []string{
		"server", "-s3", "-dir=" + t.TempDir(), "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-s3.config=" + save(t, "s3.json", []byte(identities)),
		"-master.volumeSizeLimitMB=256", "-volume.max=64", "-volume.minFreeSpace=0", "-master.telemetry=false", "-s3.port.iceberg=0", "-master.peers=none",
	}
	port := 20000 + os.Getpid()%500*4 // below the ports that the system hands out, even with the 10000 that it adds for gRPC
	for i, name := range []string{"master", "volume", "filer", "s3"} {
		args, endpoint = append(args, fmt.Sprintf("-%s.port=%d", name, port+i)), fmt.Sprintf("127.0.0.1:%d", port+i)
	}
	weed := exec.Command(engine.Tool("weed"), args...)
	require.NoError(t, weed.Start())
	t.Cleanup(func() { _, _ = weed.Process.Kill(), weed.Wait() })

	s3, err := minio.New(endpoint, &minio.Options{Creds: credentials.NewStaticV4(s3Key, s3Secret, ""), Region: "us-east-1"})
	require.NoError(t, err)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_ = s3.MakeBucket(context.Background(), s3Bucket, minio.MakeBucketOptions{}) // the upload tells
		_, err := s3.PutObject(context.Background(), s3Bucket, "ready", strings.NewReader(strings.Repeat("x", 1<<16)), 1<<16, minio.PutObjectOptions{})
		assert.NoError(c, err)
	}, 30*time.Second, 200*time.Millisecond)
	for name, value := range map[string]string{"AWS_ACCESS_KEY_ID": s3Key, "AWS_SECRET_ACCESS_KEY": s3Secret, "AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL_S3": "http://" + endpoint} {
		t.Setenv(name, value)
	}
	return s3, "http://" + endpoint
}

func TestS3(t *testing.T) {
	s3, endpoint := startS3(t)
	table := func(glob string) string {
		return "s3('" + endpoint + "/" + s3Bucket + "/" + glob + "', '" + s3Key + "', '" + s3Secret + "', Parquet)"
	}
	requireNoUploads := func(t *testing.T) {
		t.Helper()
		for upload := range s3.ListIncompleteUploads(t.Context(), s3Bucket, "", true) {
			require.Failf(t, "an upload is left", "%+v", upload)
		}
	}

	t.Run("a file of several parts", func(t *testing.T) {
		source := dump(t, "SELECT cityHash64(number) AS n FROM numbers(1500000)")
		ch2parquet(t, source, "-o", "s3://exports/a file.parquet", "--memory", "128MiB")
		assert.Equal(t, text(t, "SELECT count(), sum(n) FROM "+file(source, "Native")), text(t, "SELECT count(), sum(n) FROM "+table("a%20file.parquet")))
		requireSameRows(t, file(source, "Native"), file(convert(t, "s3://exports/a file.parquet", "back.native"), "Native"))

		whole := load(t, source)
		_, _, err := tryCommand(save(t, "cut.native", whole[:len(whole)-1]), "-o", "s3://exports/cut.parquet", "--memory", "128MiB")
		require.Error(t, err)
		_, err = s3.StatObject(t.Context(), s3Bucket, "cut.parquet", minio.StatObjectOptions{})
		assert.Equal(t, minio.NoSuchKey, minio.ToErrorResponse(err).Code)
		requireNoUploads(t)
	})
	t.Run("more files than a page lists", func(t *testing.T) {
		ch2parquet(t, dump(t, "SELECT number AS k, 1 AS v FROM numbers(1050)"), "-o", "s3://exports/many/", "--partition-by", "k")
		ch2parquet(t, dump(t, "SELECT 7 AS k, 1 AS v"), "-o", "s3://exports/many/", "--partition-by", "k", "--overwrite")
		assert.Equal(t, "1", text(t, "SELECT count() FROM "+table("many/*/*.parquet")))
	})
	t.Run("kill and resume", func(t *testing.T) {
		killAndResume(t, "s3://exports/killed/")
		assert.Equal(t, text(t, "SELECT "+digest+" FROM events"), text(t, "SELECT "+digest+" FROM "+table("killed/*/*.parquet")))
		requireNoUploads(t)
	})
}
