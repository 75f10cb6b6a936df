"""The environment variables that say how to reach the network."""

PROXY_VARIABLES = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy")
BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "AWS_CA_BUNDLE")
# The gateway takes these from gate's own environment, unless `agent.env` sets them.
NETWORK_VARIABLES = (*PROXY_VARIABLES, "NO_PROXY", "no_proxy", *BUNDLE_VARIABLES, "SSL_CERT_DIR")
