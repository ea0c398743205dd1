/* Asks all bases together, then reranks or takes from each in turn. */
#include "plugin/context/retrieval.h"

#include "plugin/context/message.h"

#include <cubby/log.h>

#define MAX_RERANK_DOCUMENTS 64

struct search {
    cubby_text query;
    int64_t top_k;
};

static cubby_request retrieve_request(const cubby_value *base, const void *state) {
    const struct search *search = state;
    return cubby_request_retrieve(cubby_as_string(base, ""), search->query, search->top_k);
}

static void add_passage(cubby_value *passages, const cubby_value *base, const cubby_value *found) {
    CUBBY_AUTO_VALUE cubby_value *text = content_text(cubby_get(found, "content"), "\n");
    if (cubby_text_trim(cubby_as_text(text)).size == 0) {
        return;
    }
    const cubby_value *metadata = cubby_get(found, "metadata");
    cubby_value *passage =
        CUBBY_OBJECT_OF({"knowledge_base", cubby_value_ref(base)},
                        {"id", cubby_value_ref(cubby_get(found, "id"))}, {"text", CUBBY_MOVE(text)},
                        {"metadata", cubby_count(metadata) > 0 ? cubby_value_ref(metadata) : NULL});
    cubby_array_push_take(passages, passage);
}

/* Scores of different bases do not compare, so each gives its best, then its next, and so on. */
static cubby_value *interleave(const cubby_value *bases, const cubby_value *outcomes) {
    cubby_value *passages = cubby_array();
    bool any = true;
    for (size_t rank = 0; any; rank++) {
        any = false;
        for (size_t i = 0; i < cubby_count(bases); i++) {
            const cubby_value *found = cubby_at(cubby_get(cubby_at(outcomes, i), "result"), rank);
            add_passage(passages, cubby_at(bases, i), found);
            any |= found != NULL;
        }
    }
    return passages;
}

/* In the order of the model's valid indexes, or as they were if it gives none. */
static cubby_value *rerank(struct link *link, const char *model, struct search search,
                           const cubby_value *passages) {
    CUBBY_AUTO_VALUE cubby_value *documents = cubby_array(), *ranking = NULL,
                                 *ranked = cubby_array();
    for (size_t i = 0; i < cubby_count(passages) && i < MAX_RERANK_DOCUMENTS; i++) {
        cubby_array_push_take(documents, cubby_value_ref(cubby_get(cubby_at(passages, i), "text")));
    }
    CUBBY_AUTO_REQUEST cubby_request request =
        cubby_request_rerank(model, search.query, documents, search.top_k);
    cubby_error error = {0};
    if (link_call(link, &request, &ranking, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: passages were not reranked: %s",
                  cubby_run_id(link->run), error.message);
    }
    bool taken[MAX_RERANK_DOCUMENTS] = {0};
    for (size_t i = 0; i < cubby_count(ranking); i++) {
        size_t index = (size_t)cubby_get_int(cubby_at(ranking, i), "index", -1);
        if (index < cubby_count(documents) && !taken[index]) {
            taken[index] = true;
            cubby_array_push_take(ranked, cubby_value_ref(cubby_at(passages, index)));
        }
    }
    return cubby_value_ref(cubby_count(ranked) > 0 ? ranked : passages);
}

int retrieval_search(struct link *link, const struct settings *settings, cubby_text query,
                     cubby_value *passages, cubby_error *error) {
    if (cubby_text_trim(query).size == 0) {
        return 0;
    }
    CUBBY_AUTO_VALUE cubby_value *bases = settings_knowledge_bases(settings, link->context);
    CUBBY_AUTO_VALUE cubby_value *reranker = settings_rerank_model(settings), *outcomes = NULL;
    struct search search = {query, settings->retrieval_top_k};
    CUBBY_TRY(link_call_each(link, bases, retrieve_request, &search, &outcomes, error));
    for (size_t i = 0; i < cubby_count(bases); i++) {
        const char *failure = cubby_get_string(cubby_at(outcomes, i), "error", NULL);
        if (failure) {
            cubby_log(CUBBY_LOG_WARNING, "run %s: the knowledge base %s was skipped: %s",
                      cubby_run_id(link->run), cubby_as_string(cubby_at(bases, i), ""), failure);
        }
    }
    CUBBY_AUTO_VALUE cubby_value *found = interleave(bases, outcomes);
    const char *model = cubby_as_string(reranker, NULL);
    if (model && cubby_count(found) > 0) {
        CUBBY_AUTO_VALUE cubby_value *unranked = found;
        search.top_k = settings->rerank_top_k;
        found = rerank(link, model, search, unranked);
    }
    for (size_t i = 0; i < cubby_count(found) && i < (size_t)search.top_k; i++) {
        cubby_array_push_take(passages, cubby_value_ref(cubby_at(found, i)));
    }
    return 0;
}
