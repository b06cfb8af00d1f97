#include "parcel/parcels.h"

namespace weft {

bool Parcels::on_record(const wire::Record& record) {
  if (!read(record)) return false;
  if (record.type == wire::Type::parcel_freed || record.type == wire::Type::credit) {
    sender.offer_room();
  }
  return true;
}

bool Parcels::read(const wire::Record& record) {
  const wire::Bytes body = record.body;
  switch (record.type) {
    case wire::Type::parcel_landed: return wire::deliver(body, sender, &ParcelSender::on_landed);
    case wire::Type::parcel_freed: return wire::deliver(body, sender, &ParcelSender::on_freed);
    case wire::Type::credit: return wire::deliver(body, credit, &Credit::on_credit);
    case wire::Type::credit_keys: return wire::deliver(body, credit, &Credit::on_keys);
    case wire::Type::want_credit: return wire::deliver(body, receiver, &ParcelReceiver::on_want);
    case wire::Type::return_credit:
      return wire::deliver(body, receiver, &ParcelReceiver::on_return);
    default: return false;
  }
}

}  // namespace weft
