package store

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
)

func openAzure(_ context.Context, name string, options Options, l *link) (service, error) {
	client, err := azureClient(name, options.Anonymous, l)
	if err != nil {
		return nil, err
	}
	s := &azureService{client: client}
	if options.EncryptionKey != "" {
		s.scope = &blob.CPKScopeInfo{EncryptionScope: &options.EncryptionKey}
	}
	return s, nil
}

// azureClient reads the variables of Azure's own command. Its errors quote none of them.
func azureClient(name string, anonymous bool, l *link) (*container.Client, error) {
	options := &container.ClientOptions{}
	options.Transport, options.Retry.MaxRetries = l, -1 // link repeats requests

	if text := os.Getenv("AZURE_STORAGE_CONNECTION_STRING"); text != "" {
		client, err := container.NewClientFromConnectionString(strings.TrimSpace(text), name, options)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_CONNECTION_STRING is not valid; " +
				"it needs AccountName and AccountKey, or BlobEndpoint and SharedAccessSignature")
		}
		address, _, _ := strings.Cut(client.URL(), "?")
		if err := checkAzureURL(client.URL()); err != nil || !anonymous {
			return client, err
		}
		return container.NewClientWithNoCredential(address, options)
	}

	account, endpoint := os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_SERVICE_ENDPOINT")
	if account == "" {
		return nil, errors.New("set AZURE_STORAGE_ACCOUNT or AZURE_STORAGE_CONNECTION_STRING")
	}
	endpoint = cmp.Or(endpoint, "https://"+account+".blob.core.windows.net")
	address := strings.TrimSuffix(endpoint, "/") + "/" + url.PathEscape(name)
	key, token := os.Getenv("AZURE_STORAGE_KEY"), strings.TrimSpace(os.Getenv("AZURE_STORAGE_SAS_TOKEN"))
	if token != "" && key == "" && !anonymous {
		address += "?" + strings.TrimPrefix(token, "?")
	}
	if err := checkAzureURL(address); err != nil {
		return nil, err
	}
	switch {
	case anonymous, token != "" && key == "":
		return container.NewClientWithNoCredential(address, options)
	case key != "":
		credential, err := container.NewSharedKeyCredential(account, key)
		if err != nil {
			return nil, errors.New("AZURE_STORAGE_KEY is not in base64")
		}
		return container.NewClientWithSharedKeyCredential(address, credential, options)
	}
	identity, err := entraIdentity(azcore.ClientOptions{Retry: policy.RetryOptions{TryTimeout: l.stall()}})
	if err != nil {
		return nil, loginError(err.Error())
	}
	return container.NewClient(address, identity, options)
}

func checkAzureURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil {
		return errors.New("AZURE_STORAGE_* do not make a URL such as https://account.blob.core.windows.net")
	}
	return nil
}

// entraIdentity takes an identity that is named, even in part, by itself. The default chain would pass over it.
func entraIdentity(options azcore.ClientOptions) (azcore.TokenCredential, error) {
	switch {
	case os.Getenv("AZURE_CLIENT_SECRET")+os.Getenv("AZURE_CLIENT_CERTIFICATE_PATH") != "":
		return azidentity.NewEnvironmentCredential(&azidentity.EnvironmentCredentialOptions{ClientOptions: options})
	case os.Getenv("AZURE_FEDERATED_TOKEN_FILE") != "":
		return azidentity.NewWorkloadIdentityCredential(
			&azidentity.WorkloadIdentityCredentialOptions{ClientOptions: options})
	}
	return azidentity.NewDefaultAzureCredential(&azidentity.DefaultAzureCredentialOptions{ClientOptions: options})
}
