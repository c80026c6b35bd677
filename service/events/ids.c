#include "service/events/ids.h"

#include "service/base/random.h"

void event_ids_init(struct event_ids *ids)
{
    uint8_t key[AES128_KEY_SIZE];
    random_fill(key, sizeof key);
    aes128_set_encrypt_key(&ids->encipher, key);
    aes128_set_decrypt_key(&ids->decipher, key);
}

struct event_id event_id_of(const struct event_ids *ids, uint64_t position)
{
    struct event_id id = {{position, 0}};
    aes128_encrypt(&ids->encipher, sizeof id, (uint8_t *)&id, (const uint8_t *)&id);
    return id;
}

uint64_t event_id_position(const struct event_ids *ids, struct event_id id)
{
    aes128_decrypt(&ids->decipher, sizeof id, (uint8_t *)&id, (const uint8_t *)&id);
    return id.halves[1] == 0 ? id.halves[0] : 0;
}
