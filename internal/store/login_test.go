package store_test

import (
	"crypto/sha1"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ch-arrow/charrow/internal/store"
	"github.com/ch-arrow/charrow/internal/store/fakestore"
)

func save(t *testing.T, path, text string) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o777))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

const profiles = `[default]
aws_access_key_id = DEFAULT
aws_secret_access_key = hush-default
[profile role]
role_arn = arn:aws:iam::123456789012:role/exporter
source_profile = default
region = eu-west-1
[profile denied]
role_arn = arn:aws:iam::123456789012:role/denied
source_profile = default
[profile sso]
sso_start_url = http://127.0.0.1/start
sso_region = us-east-1
sso_account_id = 123456789012
sso_role_name = exporter
[profile process]
credential_process = echo hush-process
[profile empty]
region = us-east-1
`

// startWithProfiles moves the static keys to the default profile, and stands in for STS and SSO.
func startWithProfiles(t *testing.T) *fakestore.Server {
	server := fakestore.Start(t, "s3")
	fakestore.Unset(t, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
	t.Setenv("HOME", t.TempDir())
	t.Setenv("AWS_CONFIG_FILE", save(t, filepath.Join(t.TempDir(), "config"), profiles))
	expiry := time.Now().Add(time.Hour)
	logins := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		isDefault := strings.Contains(r.Header.Get("Authorization"), "DEFAULT/")
		switch {
		case r.URL.Path == "/federation/credentials" && r.Header.Get("X-Amz-Sso_bearer_token") == "hush-token":
			fmt.Fprintf(w, `{"roleCredentials": {"accessKeyId": "SSO", "secretAccessKey": "hush", "expiration": %d}}`,
				expiry.UnixMilli())
		case strings.HasSuffix(r.FormValue("RoleArn"), "/exporter") && isDefault:
			fmt.Fprintf(w, "<AssumeRoleResponse><AssumeRoleResult><Credentials><AccessKeyId>ROLE</AccessKeyId>"+
				"<SecretAccessKey>hush</SecretAccessKey><SessionToken>hush</SessionToken><Expiration>%s</Expiration>"+
				"</Credentials></AssumeRoleResult></AssumeRoleResponse>", expiry.UTC().Format(time.RFC3339))
		default:
			w.WriteHeader(http.StatusForbidden)
			fmt.Fprint(w, "<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>")
		}
	}))
	t.Cleanup(logins.Close)
	t.Setenv("AWS_ENDPOINT_URL_STS", logins.URL)
	t.Setenv("AWS_ENDPOINT_URL_SSO", logins.URL)
	return server
}

func saveSSOToken(t *testing.T, validFor time.Duration) {
	name := fmt.Sprintf("%s/.aws/sso/cache/%x.json", os.Getenv("HOME"), sha1.Sum([]byte("http://127.0.0.1/start")))
	save(t, name, fmt.Sprintf(`{"accessToken": "hush-token", "expiresAt": %q}`,
		time.Now().Add(validFor).UTC().Format(time.RFC3339)))
}

// write returns the last request for a small file.
func write(t *testing.T, server *fakestore.Server, options store.Options) fakestore.Request {
	t.Helper()
	require.NoError(t, open(t, server.Root, options).WriteFile(t.Context(), "f", []byte("x"), store.Replace))
	requests := server.Requests()
	return requests[len(requests)-1]
}

func requireNoLogin(t *testing.T, server *fakestore.Server, want string) {
	t.Helper()
	_, err := new(store.Opener).OpenDir(t.Context(), server.Root)
	require.ErrorContains(t, err, want)
	require.NotErrorIs(t, err, fs.ErrNotExist)
	assert.NotContains(t, err.Error(), "hush")
	assert.Empty(t, server.Ops())
}

func TestProfiles(t *testing.T) {
	server := startWithProfiles(t)
	saveSSOToken(t, time.Hour)
	for profile, want := range map[string]string{
		"": `=DEFAULT/\d+/us-east-1/`, "role": `=ROLE/\d+/eu-west-1/`, "sso": `=SSO/`,
	} {
		t.Setenv("AWS_PROFILE", profile)
		assert.Regexp(t, want, write(t, server, quick).Header.Get("Authorization"))
	}
}

func TestFailedCredentialsAreAnError(t *testing.T) {
	for _, c := range []struct{ want, profile, variable, value string }{
		{"SSO session has expired", "sso", "", ""},
		{"AccessDenied", "denied", "", ""},
		{"credential_process", "process", "", ""},
		{"absent", "absent", "", ""},
		{"for a public bucket, use WithAnonymous", "empty", "", ""},
		{"only one of", "", "AWS_SECRET_ACCESS_KEY", "hush"},
		{"AWS_WEB_IDENTITY_TOKEN_FILE", "empty", "AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/exporter"},
		{"cannot read AWS_SHARED_CREDENTIALS_FILE", "empty", "AWS_SHARED_CREDENTIALS_FILE", "absent"},
		{"no login or path", "", "AWS_ENDPOINT_URL_S3", "http://ann:hush@127.0.0.1:1"},
	} {
		t.Run(c.want, func(t *testing.T) {
			server := startWithProfiles(t)
			saveSSOToken(t, -time.Hour)
			t.Setenv("AWS_PROFILE", c.profile)
			if c.variable != "" {
				t.Setenv(c.variable, c.value)
			}
			requireNoLogin(t, server, c.want)
		})
	}
}

func TestAnonymous(t *testing.T) {
	inEachStore(t, func(t *testing.T, server *fakestore.Server) {
		assert.Contains(t, write(t, server, quick).Header.Get("Authorization"), fakestore.KeyID)
		assert.Empty(t, write(t, server, store.Options{Anonymous: true}).Header.Get("Authorization"))
	})
}

func TestCABundle(t *testing.T) {
	server := fakestore.Start(t, "s3")
	secure := httptest.NewTLSServer(server)
	defer secure.Close()
	options := store.Options{Endpoint: secure.URL, Timeout: quick.Timeout}
	_, err := open(t, server.Root, options).List(t.Context())
	require.ErrorContains(t, err, "certificate")

	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: secure.Certificate().Raw})
	t.Setenv("AWS_CA_BUNDLE", save(t, filepath.Join(t.TempDir(), "ca.pem"), string(certificate)))
	assert.NotNil(t, write(t, server, options).TLS)
}

func TestBucketInAnotherRegion(t *testing.T) {
	server := fakestore.Start(t, "s3")
	isElsewhere := func(r fakestore.Request) bool {
		return !strings.Contains(r.Header.Get("Authorization"), "/eu-north-1/")
	}
	for _, refuse := range []fakestore.Fault{
		func(w http.ResponseWriter, _ fakestore.Request, _ func(http.ResponseWriter)) {
			w.Header().Set("X-Amz-Bucket-Region", "eu-north-1")
			fakestore.Refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
		},
		func(w http.ResponseWriter, _ fakestore.Request, _ func(http.ResponseWriter)) {
			w.WriteHeader(http.StatusBadRequest)
			fmt.Fprint(w, "<Error><Code>AuthorizationHeaderMalformed</Code><Message>The authorization header is "+
				"malformed; the region 'us-west-2' is wrong; expecting 'eu-north-1'</Message></Error>")
		},
	} {
		server.Inject(fakestore.When(isElsewhere, refuse))
		dir := open(t, server.Root, store.Options{Region: "us-west-2"})
		require.NoError(t, dir.WriteFile(t.Context(), "f", []byte("x"), store.Replace))
		assert.True(t, dir.Holds(t.Context(), "f"))
		assert.Equal(t, []string{"Put", "Put", "Head"}, server.Ops())
	}
}

func TestChecksumForOlderStores(t *testing.T) {
	server := fakestore.Start(t, "s3")
	assert.Equal(t, "jNwWgw==", write(t, server, quick).Header.Get("X-Amz-Checksum-Crc32"))
	t.Setenv("AWS_REQUEST_CHECKSUM_CALCULATION", "when_required")
	header := write(t, server, quick).Header
	assert.Empty(t, header.Get("X-Amz-Checksum-Crc32"))
	assert.Equal(t, "ndTkYSaMgDT1yFZOFVxnpg==", header.Get("Content-Md5"))
}

func TestGoogleLogin(t *testing.T) {
	server := fakestore.Start(t, "gs")
	assert.Regexp(t, `^GOOG4-HMAC-SHA256 Credential=charrow/\d{8}/auto/storage/goog4_request, `+
		`SignedHeaders=content-md5;host;x-goog-`,
		write(t, server, quick).Header.Get("Authorization"))
	fakestore.Unset(t, "GS_SECRET_ACCESS_KEY") // Amazon's keys are still set
	requireNoLogin(t, server, "HMAC key")
}

func TestAzureLogin(t *testing.T) {
	server := fakestore.Start(t, "az")
	endpoint := "BlobEndpoint=" + server.URL + "/" + fakestore.KeyID
	t.Setenv("AZURE_STORAGE_KEY", "hush!")
	requireNoLogin(t, server, "AZURE_STORAGE_KEY")
	for text, want := range map[string]string{
		"AccountKey=hush": "is not valid",
		"BlobEndpoint=127.0.0.1:1;SharedAccessSignature=sig=hush": "do not make a URL",
	} {
		t.Setenv("AZURE_STORAGE_CONNECTION_STRING", text)
		requireNoLogin(t, server, want)
	}
	t.Setenv("AZURE_STORAGE_CONNECTION_STRING", endpoint+";AccountName=other;AccountKey="+fakestore.Secret)
	assert.Contains(t, write(t, server, quick).Header.Get("Authorization"), "SharedKey other:")
	assert.Empty(t, write(t, server, store.Options{Anonymous: true}).Header.Get("Authorization"))

	t.Setenv("AZURE_STORAGE_SAS_TOKEN", "?sv=1&sig=hush")
	fakestore.Unset(t, "AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_KEY")
	assert.Equal(t, "hush", write(t, server, quick).URL.Query().Get("sig"))
	for _, fault := range []fakestore.Fault{fakestore.Allowing(), fakestore.Cutting(-1)} {
		server.Inject(fault)
		_, err := open(t, server.Root, quick).List(t.Context())
		require.Error(t, err)
		assert.NotContains(t, err.Error(), "hush")
	}
}
