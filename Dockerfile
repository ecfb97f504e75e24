# The full image has a compiler, and the slim one has none.
FROM python:3.13 AS build
COPY pyproject.toml README.md LICENSE /src/
COPY ringid /src/ringid
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels /src

FROM python:3.13-slim
COPY --from=build /wheels /wheels
RUN pip install --no-cache-dir "$(echo /wheels/*.whl)[http,postgres,mysql]"
# A wheel builds even if its compiled ring does not.
RUN ringid --version | grep -F '(c ring)'
RUN useradd --system --uid 10001 ringid
USER 10001
EXPOSE 7070 7379 8080
ENTRYPOINT ["ringid"]
# This needs RINGID_URL, and either RINGID_TOKENS, RINGID_TOKENS_FILE or RINGID_NO_AUTH=true.
CMD ["serve", "--tcp", "0.0.0.0:7070", "--http", "0.0.0.0:8080"]
